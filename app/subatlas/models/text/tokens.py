"""The tokeniser for comments, which runs in Polars on millions of rows.

Topic search has different rules, in `subatlas_loaders.common.terms`: it keeps numbers and short
words, which are common in subreddit names, and it runs in a server that has no Polars.
"""

import polars as pl
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from subatlas.models.text.stop_words import INFORMAL_STOP_WORDS

MAX_WORD_BYTES = 40
KEYWORD_PATTERN = r"\p{L}[\p{L}\p{M}\p{N}]{2,}"
"""A letter, followed by two or more letters, combining marks or digits."""
# These patterns have the syntax of Rust's regex crate, where (?-u:\b) is an ASCII word boundary.
MARKUP_PATTERN = "|".join(
    (
        r"!\[(?:gif|img)\]\([^)]*\)",  # an embedded image
        r"\]\([^)\s]*\)",  # the target of a Markdown link; its label is kept
        r"(?:https?://|www\.)\S+",  # a URL
        r"[a-z0-9._-]+@[a-z0-9-]+\.[a-z0-9.-]+",  # an account on another platform: `name@host`
        r"[a-z0-9.@_-]+\.(?:com|org|net|edu|gov|io|it|be|gg|tv)(?-u:\b)\S*",  # a domain or email
        r"&(?:amp;)*#?[a-z0-9]+;",  # an HTML entity; dumps escape some of them twice
        r"(?-u:\b)(?:r|u|user)\\?/[a-z0-9_\\-]+",  # a mention, where Markdown may escape `_`
        r"</?[a-z]+ ?/?>",  # an HTML tag
    )
)
COMMENT_STOP_WORDS = sorted(ENGLISH_STOP_WORDS | INFORMAL_STOP_WORDS)


def tokenize_comments(comments: pl.DataFrame) -> pl.DataFrame:
    """Split the column `text` of `comments` into lower-case words, without markup or stop words.

    Returns a row for each `word`, in order, with the other columns of its comment.
    """
    plain_text = pl.col("text").str.to_lowercase().str.replace_all(MARKUP_PATTERN, " ")
    word = pl.col("word")
    return (
        comments.select(pl.exclude("text"), word=plain_text.str.extract_all(KEYWORD_PATTERN))
        .explode("word")
        .filter(word.str.len_bytes() <= MAX_WORD_BYTES, ~word.is_in(COMMENT_STOP_WORDS))
    )
