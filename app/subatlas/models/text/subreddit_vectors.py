"""The build step `encoder`: embedding the subreddits' names and descriptions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from subatlas.arrays import Indices, Ints
from subatlas.errors import Unsupported
from subatlas.kernels import map_in_threads
from subatlas.models.text.encoder import (
    EncoderFiles,
    TextEncoder,
    TextVectors,
    is_runtime_installed,
    open_text_encoder,
)
from subatlas.models.text.encoder_source import check_text_encoder, load_encoder_files
from subatlas.models.text.name_splitting import NameSplitter
from subatlas.models.text.vector_cache import VectorCache, hash_texts
from subatlas.models.topics import MAX_DESCRIPTION_LENGTH, remove_forgotten_names
from subatlas.models.training import TrainingData
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.schema import Section
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.progress import report_step
from subatlas_loaders.store.tombstones import Tombstones

MAX_ENCODED_COUNT = 100_000
"""The bound on the step's work. Of more candidates, those with the most users are encoded."""
LARGEST_COUNT = 20_000
MIN_USER_COUNT = 5
"""A subreddit is a candidate if it has a description, is one of the `LARGEST_COUNT` largest, or
has this many users. It is below `svd_min_users`, since text gives smaller ones their neighbours."""
CHUNK_SIZE = 64
URL_OR_MARKUP = re.compile(r"https?://\S+|&\w+;|[*_~`>|\[\]]+|(?<!\w)#+")


def train_text_vectors(training_data: TrainingData) -> Iterator[Section]:
    """Load the encoder of the setting `text_encoder`, and yield its files and the vectors.

    Raises `Unsupported` if it is empty or unreachable, and `SubatlasError` if it is invalid.
    """
    source = training_data.settings.text_encoder
    if not source:
        raise Unsupported("text_encoder is empty, so topic search matches words only.")
    if not is_runtime_installed():
        raise Unsupported("onnxruntime is not installed, so topic search matches words only.")
    check_text_encoder(training_data.settings)
    files = load_encoder_files(source)
    try:
        encoder = TextEncoder(files)
        encoder.encode(["a test"])
    except Exception as error:  # The errors of both libraries derive directly from `Exception`.
        raise SubatlasError(
            f"text_encoder {source!r} cannot be run as a text encoder. "
            f"{type(error).__name__}: {error}"
        ) from error
    yield files
    yield _encode_subreddits(training_data, files, encoder)


def refresh_text_vectors(training_data: TrainingData, previous: Snapshot) -> Iterator[Section]:
    """For `update`: encode new subreddits and descriptions with the encoder in `previous`."""
    if encoder := open_text_encoder(previous):
        yield _encode_subreddits(training_data, previous.open_section(EncoderFiles), encoder)


def reencode_descriptions(
    snapshot: Snapshot, descriptions: Mapping[int, str]
) -> TextVectors | None:
    """For `forget`: encode again each described subreddit whose text differs under `descriptions`.

    Returns None if no text differs. If the encoder cannot run here, those vectors are cleared.
    """
    section = snapshot.open_section(TextVectors)
    if section.described_mask is None:
        return None
    rows = np.flatnonzero(section.described_mask & section.encoded_mask)
    encoder = open_text_encoder(snapshot)
    texts = []
    new_hashes = np.zeros(len(rows), np.uint64)
    if encoder:
        texts = compose_texts(encoder, rows, snapshot.subreddits.all_names, descriptions)
        new_hashes = hash_texts(texts)
    changed_mask = new_hashes != section.text_hashes[rows]
    if not changed_mask.any():
        return None
    section = replace(
        section, vectors=section.vectors.copy(), text_hashes=section.text_hashes.copy()
    )
    changed_texts = list(compress(texts, changed_mask))
    section.vectors[rows[changed_mask]] = (
        _encode_in_threads(encoder, changed_texts) if encoder else 0
    )
    section.text_hashes[rows] = new_hashes
    return section


def select_encoded_rows(user_counts: Ints, descriptions: Mapping[int, str]) -> Indices:
    """Return the rows to encode, by descending user count."""
    rows = np.argsort(-user_counts, kind="stable")
    candidate_mask = (user_counts[rows] >= MIN_USER_COUNT) | np.isin(rows, list(descriptions))
    candidate_mask[:LARGEST_COUNT] = True
    return np.asarray(rows[candidate_mask][:MAX_ENCODED_COUNT])


def compose_texts(
    encoder: TextEncoder, rows: Indices, names: Sequence[str], descriptions: Mapping[int, str]
) -> list[str]:
    """Return the text to encode for each of `rows`: its name in words, and its description."""
    splitter = NameSplitter.from_vocabulary(encoder.get_vocabulary(), names[:MAX_ENCODED_COUNT])
    texts = []
    for row in rows.tolist():
        description = descriptions.get(row, "")[:MAX_DESCRIPTION_LENGTH]
        name = " ".join(splitter.split_name(names[row], description))
        description = " ".join(URL_OR_MARKUP.sub(" ", description).split())
        texts.append(f"{name}: {description}" if description else name)
    return texts


def _encode_subreddits(
    training_data: TrainingData, files: EncoderFiles, encoder: TextEncoder
) -> TextVectors:
    """Encode the texts that are not in the cache, and add them to it."""
    snapshot = training_data.snapshot
    names = snapshot.subreddits.all_names
    tombstones = Tombstones(training_data.settings.data)
    tombstones_applied = tombstones.count if training_data.descriptions else 0
    descriptions = remove_forgotten_names(training_data.read_public_descriptions(), tombstones)
    rows = select_encoded_rows(snapshot.user_counts, descriptions)
    texts = compose_texts(encoder, rows, names, descriptions)
    text_hashes = hash_texts(texts)

    cache = VectorCache(training_data.settings.data, files, encoder.dimension_count)
    vectors, miss_mask = cache.find_vectors(text_hashes)
    if miss_mask.any():
        missing_texts = [texts[index] for index in np.flatnonzero(miss_mask)]
        vectors[miss_mask] = _encode_in_threads(encoder, missing_texts)
        cache.save_vectors(text_hashes, vectors)

    section = TextVectors(
        np.zeros((len(names), encoder.dimension_count), np.float16),
        np.zeros(len(names), np.uint64),
        np.zeros(len(names), bool) if descriptions else None,
        tombstones_applied,
    )
    section.vectors[rows] = vectors
    section.text_hashes[rows] = text_hashes
    if section.described_mask is not None:
        section.described_mask[rows] = np.isin(rows, list(descriptions))
    return section


def _encode_in_threads(encoder: TextEncoder, texts: Sequence[str]) -> NDArray[np.float16]:
    """Encode `texts` on every core, and report the progress."""
    chunks = [texts[start : start + CHUNK_SIZE] for start in range(0, len(texts), CHUNK_SIZE)]
    chunk_vectors = []
    with report_step(f"Encoding {len(texts):,} subreddits", len(texts)) as add_progress:
        for vectors in map_in_threads(encoder.encode, chunks):
            chunk_vectors.append(vectors.astype(np.float16))
            add_progress(len(vectors))
    return np.concatenate(chunk_vectors)
