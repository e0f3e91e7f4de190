"""The inverted index of topic search, over subreddits' names, descriptions and keywords.

Terms are stored as 32-bit hashes, so that the index does not reveal the name of a small subreddit.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Indices, Ints, build_indptr, count_row_nonzeros
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.text.stop_words import TOPIC_STOP_WORDS
from subatlas.models.text.weighting import compute_idf
from subatlas.models.training import TrainingData
from subatlas.snapshot.schema import SUBREDDIT, WORD, Axes, Section, StoredModel
from subatlas_loaders.common.terms import fold_name, hash_word, split_search_words, split_words
from subatlas_loaders.store.tombstones import WITHHELD, Tombstones, is_possible_word, redact_names

TermHashes = NDArray[np.uint32]

NGRAM_LENGTHS = (3, 4, 5)
"""In bytes of UTF-8."""
MAX_DESCRIPTION_LENGTH = 500
"""Only this many characters of a description are indexed."""
CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z0-9])|(?<=[A-Z0-9])(?=[A-Z][a-z]{2})")
"""Matches between the words of a name such as AskHistorians, formula1 or NBADraft."""
FIBONACCI_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""2 ** 64 divided by the golden ratio."""


class TopicsConfig(StoredModel, frozen=True):
    """The hyperparameters of the index, and of the scoring in `query/topics.py`."""

    name_word_repeat_count: int = 2
    """A word of the name counts as this many occurrences in the description."""
    ngram_weight: float = 1
    """The weight of the cosine on n-grams, relative to the cosine on words."""
    keyword_weight: float = 0.5
    """The weight of the cosine on keywords, relative to the cosine on words."""
    size_power: float = 0.25
    """The exponent of the user count, by which a score is multiplied."""
    min_coverage: float = 0.8
    """A subreddit that shares no word with the query matches only if its name has this fraction of
    the n-grams of one query word."""
    propagation_source_count: int = 3
    """The number of top matches whose scores are propagated to their neighbours."""
    propagation_neighbour_count: int = 5
    """The number of nearest neighbours that each of those scores is propagated to."""
    propagation_fraction: float = 0.4
    """The maximum fraction of a match's score that a neighbour receives."""


@dataclass(frozen=True)
class TopicIndex(Section, name="topics"):
    """The snapshot section of topic search: three arrays of term hashes, each with a matrix.

    A matrix has shape (term_count, subreddit_count), and row i belongs to hash i. For n-grams and
    words, the hashes are sorted and the columns are TF-IDF vectors of unit length.
    """

    ngram_hashes: Annotated[TermHashes, Axes(None)]
    """The character n-grams of names."""
    ngram_subreddits: Annotated[csr_array, Axes(None, SUBREDDIT, sparse=np.float32)]
    word_hashes: Annotated[TermHashes, Axes(None)]
    """The words of names and descriptions."""
    word_subreddits: Annotated[csr_array, Axes(None, SUBREDDIT, sparse=np.float32)]
    keyword_hashes: Annotated[TermHashes, Axes(WORD)]
    """Not sorted: they are in the order of `KeywordModel.words`, and `forget` drops the same rows
    from both sections."""
    keyword_subreddits: Annotated[csr_array, Axes(WORD, SUBREDDIT, sparse=np.float32)]
    config: TopicsConfig
    tombstones_applied: int = 0
    """The number of tombstones that had been applied to the descriptions at training."""


def train_topics(training_data: TrainingData) -> list[Section]:
    """Index the snapshot's subreddits by name, and by description and keywords if present."""
    config = TopicsConfig()
    names = training_data.snapshot.subreddits.all_names
    keyword_model = (
        training_data.snapshot.open_section(KeywordModel)
        if training_data.snapshot.has_section(KeywordModel)
        else None
    )
    tombstones = Tombstones(training_data.settings.data)
    tombstones_applied = tombstones.count if training_data.descriptions else 0
    descriptions = remove_forgotten_names(training_data.read_public_descriptions(), tombstones)

    ngram_hashes, ngram_subreddits = index_names(names)
    word_hashes, word_subreddits = index_words(names, descriptions, config)
    keyword_hashes, keyword_subreddits = _index_keywords(keyword_model, len(names))
    index = TopicIndex(
        ngram_hashes=ngram_hashes,
        ngram_subreddits=ngram_subreddits,
        word_hashes=word_hashes,
        word_subreddits=word_subreddits,
        keyword_hashes=keyword_hashes,
        keyword_subreddits=keyword_subreddits,
        config=config,
        tombstones_applied=tombstones_applied,
    )
    return [index]


def remove_forgotten_names(
    descriptions: Mapping[int, str], tombstones: Tombstones
) -> dict[int, str]:
    """Redact the names of forgotten users from `descriptions`, which is keyed by subreddit index.

    As in keywords, a name is removed even if it may be an ordinary word.
    """
    if not (descriptions and tombstones.has_entries):
        return dict(descriptions)
    forgotten_names = tombstones.find_names_in_text("\n".join(descriptions.values()))
    if not forgotten_names:
        return dict(descriptions)
    texts = redact_names(descriptions.values(), forgotten_names)
    if ambiguous_names := list(
        filter(tombstones.is_word_erased, filter(is_possible_word, forgotten_names))
    ):
        # Match a whole word: one with no letter or digit on either side.
        alternatives = "|".join(ambiguous_names)
        pattern = re.compile(rf"(?<![^\W_])(?:{alternatives})(?![^\W_])", re.IGNORECASE)
        texts = [pattern.sub(WITHHELD, text) for text in texts]
    return dict(zip(descriptions, texts, strict=True))


def remove_terms(
    index: TopicIndex, term_indices: Indices, names: Sequence[str], descriptions: Mapping[int, str]
) -> TopicIndex:
    """Remove words from each subreddit whose current name and description do not contain them.

    `term_indices` selects the words from `index.word_hashes`. `names` and `descriptions` are by
    subreddit index. Returns `index` itself if no entry is removed.
    """
    matrix = index.word_subreddits
    removed_entries = []
    for term_index in term_indices.tolist():
        for entry in range(matrix.indptr[term_index], matrix.indptr[term_index + 1]):
            subreddit = int(matrix.indices[entry])
            hashes = _hash_terms(names[subreddit], descriptions.get(subreddit, ""), index.config)
            if index.word_hashes[term_index] not in hashes:
                removed_entries.append(entry)
    if not removed_entries:
        return index
    matrix = matrix.copy()
    matrix.data[removed_entries] = 0
    matrix.eliminate_zeros()
    column_norms = np.sqrt(np.bincount(matrix.indices, matrix.data**2))
    matrix.data /= column_norms[matrix.indices]
    used_mask = count_row_nonzeros(matrix) > 0
    return replace(
        index, word_hashes=index.word_hashes[used_mask], word_subreddits=matrix[used_mask]
    )


def hash_ngrams(texts: Sequence[str], pad: bool = True) -> tuple[TermHashes, Ints]:
    """Hash every n-gram of `texts`, for each n in `NGRAM_LENGTHS`.

    With `pad`, a space is added at both ends of each text, so that prefixes and suffixes have their
    own n-grams. Returns a hash for each occurrence, and the index of its text.
    """
    encoded_texts = [(f" {text} " if pad else text).encode() for text in texts]
    text_bytes = np.frombuffer(b"".join(encoded_texts), np.uint8)
    byte_counts = list(map(len, encoded_texts))
    byte_text_indices = np.repeat(np.arange(len(texts), dtype=np.int32), byte_counts)

    hashes = []
    text_indices = []
    packed_ngrams = text_bytes.astype(np.uint64)
    for length in range(2, max(NGRAM_LENGTHS) + 1):
        # Append one byte, so that element i packs `text_bytes[i : i + length]`.
        packed_ngrams = packed_ngrams[:-1] << np.uint64(8) | text_bytes[length - 1 :]
        if length in NGRAM_LENGTHS:
            # Drop the n-grams whose first and last bytes are in different texts.
            first_byte_text_indices = byte_text_indices[: len(packed_ngrams)]
            valid_mask = first_byte_text_indices == byte_text_indices[length - 1 :]
            # Fibonacci hashing: the high 32 bits of the product, modulo 2 ** 64.
            products = packed_ngrams[valid_mask] * FIBONACCI_HASH_MULTIPLIER
            hashes.append((products >> np.uint64(32)).astype(np.uint32))
            text_indices.append(first_byte_text_indices[valid_mask])
    return np.concatenate(hashes), np.concatenate(text_indices)


def index_names(names: Sequence[str]) -> tuple[TermHashes, csr_array]:
    """Return the sorted n-gram hashes of `names`, and their (n-grams, names) TF-IDF matrix."""
    hashes, name_indices = hash_ngrams([fold_name(name) for name in names])
    return _build_tfidf_matrix(hashes, name_indices, len(names))


def index_words(
    names: Sequence[str], descriptions: Mapping[int, str], config: TopicsConfig
) -> tuple[TermHashes, csr_array]:
    """Return the sorted word hashes of `names` and `descriptions`, and their TF-IDF matrix."""
    hashes_by_subreddit = [
        _hash_terms(name, descriptions.get(subreddit, ""), config)
        for subreddit, name in enumerate(names)
    ]
    term_counts = list(map(len, hashes_by_subreddit))
    subreddits = np.repeat(np.arange(len(names), dtype=np.int32), term_counts)
    return _build_tfidf_matrix(np.concatenate(hashes_by_subreddit), subreddits, len(names))


def _hash_terms(name: str, description: str, config: TopicsConfig) -> TermHashes:
    """Return a hash for each occurrence of a term in one subreddit's `name` and `description`.

    The terms of a name are its camel-case words, and the whole name.
    """
    name_words = {*split_words(CAMEL_CASE_BOUNDARY.sub(" ", name)), fold_name(name)}
    description_words = split_search_words(description[:MAX_DESCRIPTION_LENGTH])
    words = list(name_words) * config.name_word_repeat_count + description_words
    return np.array([hash_word(word) for word in words if word not in TOPIC_STOP_WORDS], np.uint32)


def _index_keywords(
    keyword_model: KeywordModel | None, subreddit_count: int
) -> tuple[TermHashes, csr_array]:
    """Return the hashes of the vocabulary, and a (words, subreddits) matrix of keyword weights.

    The keyword at rank r, from 0, weighs 1 / sqrt(r + 2), scaled so that a full list of keywords
    has unit length. Both results are empty if `keyword_model` is None.
    """
    if keyword_model is None:
        return np.empty(0, np.uint32), csr_array((0, subreddit_count), dtype=np.float32)
    keywords = keyword_model.keywords
    rank_weights = 1 / np.sqrt(np.arange(keywords.shape[1], dtype=np.float32) + 2)
    rank_weights /= np.linalg.norm(rank_weights)
    subreddits, ranks = (keywords != NO_INDEX).nonzero()
    coordinates = (keywords[subreddits, ranks], subreddits.astype(np.int32))
    hashes = [hash_word(fold_name(word.decode())) for word in keyword_model.words.tolist()]
    matrix = csr_array((rank_weights[ranks], coordinates), (len(hashes), subreddit_count))
    return np.array(hashes, np.uint32), matrix


def _build_tfidf_matrix(
    hashes: TermHashes, subreddits: Ints, subreddit_count: int
) -> tuple[TermHashes, csr_array]:
    """Build a TF-IDF matrix from term occurrences: term `hashes[i]` occurs in `subreddits[i]`.

    Returns the sorted distinct hashes, and a matrix of shape (term_count, subreddit_count). Its
    entries are (1 + log(occurrence count)) * idf, with each column scaled to unit length.
    """
    # A key has the hash in its high 32 bits and the subreddit in its low 32, so it sorts as CSR.
    keys = hashes.astype(np.uint64) << np.uint64(32) | subreddits.astype(np.uint32)
    keys, occurrence_counts = np.unique(keys, return_counts=True)
    entry_hashes = (keys >> np.uint64(32)).astype(np.uint32)
    columns = keys.astype(np.int32)
    term_hashes, document_frequencies = np.unique(entry_hashes, return_counts=True)

    idf_weights = np.repeat(
        compute_idf(document_frequencies, subreddit_count), document_frequencies
    )
    weights = (1 + np.log(occurrence_counts, dtype=np.float32)) * idf_weights
    column_norms = np.sqrt(np.bincount(columns, weights**2)).astype(np.float32)
    weights /= column_norms[columns]
    shape = (len(term_hashes), subreddit_count)
    return term_hashes, csr_array((weights, columns, build_indptr(document_frequencies)), shape)
