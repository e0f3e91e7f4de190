"""Training of the `text` step: the vocabulary, word vectors, and user and subreddit keywords."""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import compress

import numpy as np
import polars as pl

from subatlas.arrays import Floats, Ints, Mask, Numbers
from subatlas.errors import Unsupported
from subatlas.models.text.keywords import (
    MIN_KEYWORD_AUTHORS,
    KeywordModel,
    TextConfig,
    UserKeywords,
)
from subatlas.models.training import TrainingData
from subatlas.snapshot.schema import Section
from subatlas.snapshot.vocabulary import encode_names
from subatlas_loaders.corpus import Corpus
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_files import find_authors
from subatlas_loaders.store.tombstones import Tombstones


def train_text(training_data: TrainingData, corpus: Corpus) -> list[Section]:
    """Return the `KeywordModel` and `UserKeywords` sections for the comments of `corpus`.

    Raises `Unsupported` if `corpus` has no usable text, or if gensim is not installed.
    """
    text_counts = corpus.subreddits["text_count"].to_numpy()
    if not text_counts.any():
        raise Unsupported(
            "Keywords and network need text, and this data has none. "
            "Ingest comments with their bodies, without --no-text."
        )
    if find_spec("gensim") is None:
        raise Unsupported(
            "Keywords and network need gensim, which is not installed and has no wheel for "
            "Python 3.14. Install subatlas on Python 3.13, and build again."
        )
    # Importing scikit-learn takes a second, which a build without text avoids.
    from subatlas.models.text.sampling import CommentSample, find_keywords, sample_tokens
    from subatlas.models.text.tfidf import KeywordFinder

    config = _limit_sample_sizes(TextConfig(), corpus.shape[0], text_counts)
    parts = Store(training_data.settings.data).parts
    tombstones_applied = min((part.tombstones_applied for part in parts), default=0)
    tokens = sample_tokens(corpus, config.vocabulary_comment_count)
    tokens = _drop_forgotten_names(
        tokens, Tombstones(training_data.settings.data), tombstones_applied
    )
    if tokens.is_empty():
        raise Unsupported(
            "Keywords and network need text, and this data has only links and stop words."
        )
    finder = KeywordFinder.from_tokens(tokens)
    vectors = _build_word_vectors(training_data, finder.words, tokens)
    samples = [
        CommentSample.from_subreddit_limit(config.comments_per_subreddit, text_counts),
        CommentSample.from_subreddit_limit(config.network_comments_per_subreddit, text_counts),
        CommentSample.from_user_limit(config.comments_per_user),
    ]
    subreddit_keywords, sampled_keywords, user_keywords = find_keywords(corpus, finder, samples)
    keyword_model = KeywordModel(
        words=encode_names(finder.words),
        idf=finder.idf_weights,
        vectors=vectors,
        keywords=subreddit_keywords,
        sampled_keywords=sampled_keywords,
        tombstones_applied=tombstones_applied,
        config=config,
        min_keyword_authors=MIN_KEYWORD_AUTHORS,
        account_name_mask=_find_account_names(finder.words, corpus),
    )
    return [keyword_model, UserKeywords(user_keywords)]


def compute_user_keywords(
    training_data: TrainingData,
    corpus: Corpus,
    filter_posts: Callable[[pl.DataFrame], pl.DataFrame],
) -> Ints:
    """Compute the users' keywords from only the posts that pass `filter_posts`.

    The vocabulary and idf are those of `training_data.snapshot`. Returns shape (user_count,
    KEYWORD_COUNT).
    """
    from subatlas.models.text.sampling import CommentSample, find_keywords
    from subatlas.models.text.tfidf import KeywordFinder

    keyword_model = training_data.snapshot.open_section(KeywordModel)
    words = [word.decode() for word in keyword_model.words.tolist()]
    finder = KeywordFinder(words, np.array(keyword_model.idf))
    sample = CommentSample.from_user_limit(keyword_model.config.comments_per_user)
    (user_keywords,) = find_keywords(corpus, finder, [sample], filter_posts)
    return user_keywords


def _limit_sample_sizes(config: TextConfig, user_count: int, text_counts: Numbers) -> TextConfig:
    """Reduce the sample sizes per user and per subreddit until their sums fit `config`'s limits.

    `text_counts` has each subreddit's number of posts with text.
    """
    user_sample_size = max(
        config.max_total_user_comments // user_count, config.min_comments_per_user
    )
    user_sample_size = min(user_sample_size, config.comments_per_user)

    # Step down by the minimum size. A small subreddit contributes only the posts that it has.
    min_size = config.min_comments_per_subreddit
    subreddit_sample_size = min_size
    for size in range(config.comments_per_subreddit, min_size, -min_size):
        if text_counts.clip(max=size).sum() <= config.max_total_subreddit_comments:
            subreddit_sample_size = size
            break
    return config.replace_fields(
        comments_per_user=user_sample_size, comments_per_subreddit=subreddit_sample_size
    )


def _drop_forgotten_names(
    tokens: pl.DataFrame, tombstones: Tombstones, tombstones_applied: int
) -> pl.DataFrame:
    """Drop the `tokens` that are names of forgotten users, or may be parts of one.

    The store's text still has the names that may be ordinary words. Parts of names are dropped only
    for the tombstones after the first `tombstones_applied`, which that text does not reflect.
    """
    words = tokens["word"].unique().to_list()
    forgotten_names = list(compress(words, tombstones.match_words(words, tombstones_applied)))
    return tokens.filter(~tokens["word"].is_in(forgotten_names)) if forgotten_names else tokens


def _find_account_names(words: list[str], corpus: Corpus) -> Mask:
    """Return a mask of the `words` that name a bot or any author in the store's record files."""
    account_names = find_authors(corpus.record_paths, words) | corpus.bot_names
    return np.array([word in account_names for word in words], bool)


def _build_word_vectors(
    training_data: TrainingData, words: list[str], tokens: pl.DataFrame
) -> Floats:
    """Read vectors for `words` from the `word_vectors` setting, or else train them on `tokens`."""
    from subatlas.models.text.word_vectors import read_word_vectors, train_word_vectors

    if training_data.settings.word_vectors:
        return read_word_vectors(words, training_data.settings.word_vectors)
    training_tokens = tokens.filter(tokens["word"].is_in(words)).head(
        training_data.settings.word2vec_tokens
    )
    seed = int(training_data.create_rng("word2vec").integers(2**31))
    return train_word_vectors(words, training_tokens, seed)
