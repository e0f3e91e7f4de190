"""The record fields, and the column names that Reddit and other tools give them."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

# The keys that identify Reddit's own comments, submissions and subreddits, in every year.
REDDIT_SIGNATURES = (
    {"id", "author", "subreddit", "created_utc", "link_id", "parent_id", "body"},
    {"id", "author", "subreddit", "created_utc", "title", "selftext"},
    {"id", "display_name", "over18", "public_description"},
)
FIELDS_WITH_REDDIT_NAMES = (
    "id parent_id link_id author subreddit created_utc score over_18 body title selftext "
    "display_name over18 subscribers"
)
# For each field, its keys in Reddit's own schema, in order of preference.
REDDIT_KEYS = {
    **{name: [name] for name in FIELDS_WITH_REDDIT_NAMES.split()},
    "author": ["author", "author.name"],  # PRAW makes it an object.
    "quarantine": ["quarantine", "quarantined"],
    "deleted_later": ["_meta.was_deleted_later", "_meta"],
    "description": ["public_description"],
}
INHERITED_SUBREDDIT = "(enclosing subreddit)"
"""The column in which `nested_json` passes on the subreddit of an enclosing object."""
EVENT_COLUMN_NAMES = "event event_type action action_type"

# For each field, groups of space-separated synonyms in order of preference. If a file has several
# columns of one group, their values must agree.
SYNONYMS = {
    "author": (
        "author user username author_name redditor speaker commenter comment_author comment_user "
        "comment_username comment_author_name post_author submission_author thread_author",
        "user_id author_id",
    ),
    "subreddit": (
        "subreddit subreddit_name subreddit_display_name",
        "subreddit_name_prefixed",
        "sub community community_name comment_subreddit post_subreddit",
        "subreddit_id",
    ),
    "permalink": ("comment_permalink", "comment_url", "permalink", "full_link", "link", "url"),
    "inherited_subreddit": (INHERITED_SUBREDDIT.replace(" ", ""),),
    "record_type": (
        EVENT_COLUMN_NAMES,
        "record_type data_type item_type row_type object_type entry_type activity_type",
        "type kind content_type post_type",
    ),
    "id": ("comment_id comments_id comm_id", "reddit_id", "id", "fullname name"),
    "parent_id": ("parent_id", "reply_to comment_parent_id parent_comment_id in_reply_to parent"),
    "link_id": ("link_id", "submission_id post_id conversation_id thread_id", "submission"),
    "created_utc": (
        "comment_created_utc comment_created comment_date comm_date comment_time comment_timestamp",
        "created_utc",
        "created created_at timestamp datetime utc date_utc created_time created_date date time",
        "post_created_utc post_date",
        "day",
        "month year_month",
    ),
    "time_of_day": ("time created_time comment_time time_utc time_of_day timestamp",),
    "month": ("month",),
    "year": ("year",),
    "day": ("day",),
    "score": ("comment_score", "score", "post_score"),
    "count": (
        "count",
        "counts cnt n comments comment_count num_comments n_comments posts post_count num_posts "
        "activity frequency freq weight total",
    ),
    "over_18": ("over_18", "nsfw is_nsfw"),
    "quarantine": ("quarantine", "quarantined"),
    "deleted_later": ("_meta.was_deleted_later", "was_deleted_later", "_meta"),
    "body": (
        "comment_body comment_text comment_content comment",
        "body",
        "text",
        "content",
        "message",
    ),
    "title": ("title", "post_title submission_title"),
    "selftext": ("selftext", "post_text post_body"),
}
# Metadata describes a subreddit rather than a post, in fields of its own.
METADATA_SYNONYMS = {
    "display_name": ("display_name", "subreddit subreddit_name subreddit_name_prefixed", "name"),
    "over18": ("over18", "nsfw is_nsfw"),
    "quarantine": ("quarantine quarantined",),
    "description": ("public_description", "description"),
    "subscribers": ("subscribers", "subscriber_count subscribers_count num_subscribers"),
}
FIELDS = tuple(SYNONYMS | METADATA_SYNONYMS)
FIELD_ALIASES = {"date": "created_utc", "type": "record_type"}
REQUIRED_FIELDS = ("author", "subreddit")
REPLY_COUNT_COLUMN_NAMES = "num_comments comment_count n_comments comments comms_num"
# The keys under which some tools nest a record's fields.
CONTAINER_PREFIX_PATTERN = re.compile(r"^(meta|metadata|attributes|fields)\.")


def is_reddit_schema(names: Collection[str]) -> bool:
    """Return True if the column `names` include all keys of one of `REDDIT_SIGNATURES`."""
    return any(signature.issubset(names) for signature in REDDIT_SIGNATURES)


@lru_cache(2**12)
def normalise_column_name(name: str) -> str:
    """Return the column `name` in lower case, without separators or a container prefix.

    >>> {normalise_column_name(name) for name in ("parentId", "Parent ID", "meta.parent-id")}
    {'parentid'}
    """
    return re.sub(r"[\s._-]+", "", CONTAINER_PREFIX_PATTERN.sub("", name.strip().lower()))


@lru_cache(2**14)
def is_synonym(name: str, synonyms: str) -> bool:
    """Return True if `name` is one of the space-separated `synonyms`."""
    return normalise_column_name(name) in map(normalise_column_name, synonyms.split())


def has_synonym(field: str, names: Iterable[str]) -> bool:
    """Return True if any of the column `names` is a synonym of `field`."""
    synonyms = " ".join((SYNONYMS | METADATA_SYNONYMS)[field])
    return any(is_synonym(name, synonyms) for name in names)


def find_column_index(choice: str, names: Sequence[str]) -> int | None:
    """Return the index in `names` of `choice`, a name or a 1-based position, or else None."""
    if choice.isdecimal() and 1 <= int(choice) <= len(names):
        return int(choice) - 1
    for normalise in (str.strip, normalise_column_name):  # An exact match takes precedence.
        normalised_names = list(map(normalise, names))
        if normalise(choice) in normalised_names:
            return normalised_names.index(normalise(choice))
    return None


def parse_column_choices(choices: Iterable[str]) -> dict[str, str]:
    """Return the column name for each field in `choices`, which are values of `--column`.

    Raises `ValueError` for a value that is not FIELD=NAME, or that repeats a field.

    >>> parse_column_choices(["Date=when"])
    {'created_utc': 'when'}
    """
    fields = [field for field in SYNONYMS if field != "inherited_subreddit"]
    fields += ["description", "subscribers"]
    columns: dict[str, str] = {}
    for choice in choices:
        field, _, name = (part.strip() for part in choice.partition("="))
        field = FIELD_ALIASES.get(field.lower(), field.lower())
        if field not in fields or field in columns or not name:
            raise ValueError(
                f"--column takes FIELD=NAME, once for each of date, {', '.join(fields)}; "
                f"not {choice!r}."
            )
        columns[field] = name
    return columns
