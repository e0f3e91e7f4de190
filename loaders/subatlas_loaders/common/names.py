"""User and subreddit names. They are always strings: `null`, `NaN` and `007` are valid names."""

import re
from typing import NamedTuple

MAX_NAME_LENGTH = 100

NAME_PREFIX_PATTERN = re.compile(r"^/?[rRuU]/")
NAME_PATTERN = re.compile(r"[\w.:@-]+")
LINK_PATTERN = re.compile(
    rf"(?:\S*?/)??(r|u|user)/({NAME_PATTERN.pattern})(?:[/?#]\S*)?", re.IGNORECASE
)


class RedditLink(NamedTuple):
    """The subreddit or user that a link refers to."""

    name: str
    is_subreddit: bool


def parse_link(text: str) -> RedditLink | None:
    """Return the target of a Reddit URL or of a name with a prefix, or None for other `text`.

    >>> parse_link("https://www.reddit.com/r/NBA/top/?t=all")
    RedditLink(name='NBA', is_subreddit=True)
    """
    match = LINK_PATTERN.fullmatch(text.strip())
    return RedditLink(match[2], match[1].lower() == "r") if match else None


def normalise_name(name: str) -> str:
    """Return `name` in lower case, without surrounding white space or an `r/` or `u/` prefix.

    >>> normalise_name(" /r/NBA ")
    'nba'
    """
    return NAME_PREFIX_PATTERN.sub("", name.strip()).lower()
