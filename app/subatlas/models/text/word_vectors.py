"""Word vectors, trained with word2vec or read from a pretrained file.

Both return shape (len(words), dimension_count), with a zero row for a word that has no vector.
"""

from pathlib import Path

import numpy as np
import polars as pl
from gensim.models import KeyedVectors, Word2Vec
from gensim.utils import open as open_compressed

from subatlas.arrays import Floats
from subatlas_loaders.common.errors import SubatlasError

DIMENSION_COUNT = 50
TARGET_TRAINING_TOKEN_COUNT = 3_000_000
"""The epoch count is this divided by the token count, within the limits below. A small corpus needs
more epochs, and each costs less."""
MIN_EPOCH_COUNT = 3
MAX_EPOCH_COUNT = 10
MAX_PRETRAINED_WORD_COUNT = 500_000
"""Published files list common words first, and can take gigabytes to load in full."""


def train_word_vectors(words: list[str], tokens: pl.DataFrame, seed: int) -> Floats:
    """Train word2vec on `tokens`, which has the columns `comment` and `word`, in text order.

    Every token must be one of `words`.
    """
    # Share one string object among all the tokens of a word, to save memory.
    interned_words = {word: word for word in words}
    comments = tokens.group_by("comment", maintain_order=True).agg("word").select("word")
    sentences = [[interned_words[word] for word in comment] for (comment,) in comments.iter_rows()]
    model = Word2Vec(
        sentences,
        vector_size=DIMENSION_COUNT,
        min_count=1,
        epochs=int(
            np.clip(TARGET_TRAINING_TOKEN_COUNT // len(tokens), MIN_EPOCH_COUNT, MAX_EPOCH_COUNT)
        ),
        seed=seed,
        workers=1,  # Several workers update the vectors without locks, which is not reproducible.
    )
    return _gather_vectors(words, model.wv)


def read_word_vectors(words: list[str], path: Path) -> Floats:
    """Read the vectors of `words` from a word2vec file (text or `.bin`) or a GloVe text file.

    The dimension count is the file's. Raises `SubatlasError` if `path` cannot be read, or has none
    of `words`.
    """
    hint = "Set word_vectors to a word2vec (text or .bin) or GloVe text file, or unset it."
    try:
        pretrained_vectors = KeyedVectors.load_word2vec_format(
            path,
            binary=".bin" in path.suffixes,
            no_header=not _has_header(path),
            limit=MAX_PRETRAINED_WORD_COUNT,
            unicode_errors="replace",
        )
    except (OSError, ValueError, EOFError, TypeError) as error:
        raise SubatlasError(f"Cannot read word vectors from {path} ({error}). {hint}") from None
    vectors = _gather_vectors(words, pretrained_vectors)
    if not vectors.any():
        raise SubatlasError(f"{path} has no vector for any word in the comments. {hint}")
    return vectors


def _has_header(path: Path) -> bool:
    """Return True if `path` starts with word2vec's line "WORD_COUNT DIMENSION_COUNT"."""
    with open_compressed(path, "rb") as file:
        fields = file.readline().split()
    return len(fields) == 2 and all(field.isdigit() for field in fields)


def _gather_vectors(words: list[str], keyed_vectors: KeyedVectors) -> Floats:
    vectors = np.zeros((len(words), keyed_vectors.vector_size), np.float32)
    for word_id, word in enumerate(words):
        if word in keyed_vectors:
            vectors[word_id] = keyed_vectors[word]
    return vectors
