"""Builds the sections of subreddits' titles, descriptions and subscriber counts."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from xml.sax.saxutils import unescape

import numpy as np
import polars as pl

from subatlas.models.topics import remove_forgotten_names
from subatlas.pipeline.name_redaction import redact_account_names
from subatlas.settings import Settings
from subatlas.snapshot.packed_texts import pack_texts
from subatlas.snapshot.reader import SectionReader, Snapshot
from subatlas.snapshot.sections import (
    UNKNOWN_COUNT,
    PrivateDetails,
    SubredditDetails,
    TitlesAndDescriptions,
)
from subatlas_loaders.common.names import normalise_name
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.record_files import find_authors
from subatlas_loaders.store.tombstones import Tombstones

# Reddit's own limits, in characters.
MAX_TITLE_LENGTH = 100
MAX_DESCRIPTION_LENGTH = 500
TRAILING_NAME_PATTERN = re.compile(r"(?<![\w\\-])[\w\\-]+(?:@[\w.\\-]*)?\Z", re.ASCII)
"""The characters of a user name, with Markdown's escapes, at the end of a text."""


def build_details_sections(
    get_metadata: Callable[[list[str]], pl.DataFrame],
    snapshot: SectionReader,
    store: Store,
    settings: Settings,
    previous: Snapshot | None = None,
) -> tuple[SubredditDetails, PrivateDetails]:
    """Return the details of the subreddits of `snapshot`, without forgotten users' names.

    `get_metadata` has the signature and result of `Corpus.get_metadata`. The first section also
    lacks the names of the authors in `store`. If the snapshot `previous`, which is being updated,
    has the same texts, only the parts that it lacks are searched for authors.
    """
    metadata = get_metadata(snapshot.subreddits.all_names)
    # Of several values, the maximum is a choice that does not depend on file order.
    maxima = metadata.group_by("row").agg(pl.max("subreddit_title", "text", "subscriber_count"))
    subscriber_counts = np.full(len(snapshot.subreddits), UNKNOWN_COUNT, np.int32)
    subscriber_counts[maxima["row"]] = maxima["subscriber_count"].fill_null(UNKNOWN_COUNT)
    tombstones = Tombstones(settings.data)

    def select_texts(column: str, max_length: int) -> dict[int, str]:
        # Reddit's API escapes `&`, `<` and `>`, which are the entities that `unescape` replaces.
        texts = {
            row: truncate_text(unescape(text).strip(), max_length)
            for row, text in maxima.select("row", column).drop_nulls().iter_rows()
        }
        return remove_forgotten_names(
            {row: text for row, text in texts.items() if text}, tombstones
        )

    titles = select_texts("subreddit_title", MAX_TITLE_LENGTH)
    descriptions = select_texts("text", MAX_DESCRIPTION_LENGTH)
    texts = (titles, descriptions)
    parts = store.parts
    if previous and _read_original_texts(previous) == texts:
        texts = previous.open_section(SubredditDetails).decode_texts()
        parts = [part for part in parts if part.id not in previous.manifest.inputs]
    public_titles, public_descriptions = _redact_texts(
        texts, store.list_record_files(parts), snapshot, settings
    )
    row_count = len(subscriber_counts)
    public_section = SubredditDetails(
        *pack_texts(public_titles, row_count),
        *pack_texts(public_descriptions, row_count),
        subscriber_counts,
    )
    private_section = PrivateDetails(
        *pack_texts(dict(titles.items() - public_titles.items()), row_count),
        *pack_texts(dict(descriptions.items() - public_descriptions.items()), row_count),
    )
    return public_section, private_section


def _read_original_texts(snapshot: Snapshot) -> TitlesAndDescriptions | None:
    """Return the texts of `snapshot` with their account names, or None if it has no details."""
    if not snapshot.has_section(PrivateDetails):
        return None
    titles, descriptions = snapshot.open_section(SubredditDetails).decode_texts()
    private_titles, private_descriptions = snapshot.open_section(PrivateDetails).decode_texts()
    return titles | private_titles, descriptions | private_descriptions


def _redact_texts(
    texts: TitlesAndDescriptions,
    record_files: Sequence[Path],
    snapshot: SectionReader,
    settings: Settings,
) -> TitlesAndDescriptions:
    """Return `texts` without the names of bots, and of the authors in `record_files`.

    A name that is also that of a subreddit in `snapshot` is kept, except in a `u/` link.
    """
    bot_names = set(map(normalise_name, (*settings.bots, *settings.extra_bots)))

    def find_accounts(candidates: Collection[str]) -> set[str]:
        names = find_authors(record_files, candidates) | bot_names.intersection(candidates)
        return {name for name in names if snapshot.subreddits.find_index(name) is None}

    titles, descriptions = texts
    redacted = redact_account_names([*titles.values(), *descriptions.values()], find_accounts)
    return (
        dict(zip(titles, redacted[: len(titles)], strict=True)),
        dict(zip(descriptions, redacted[len(titles) :], strict=True)),
    )


def truncate_text(text: str, max_length: int) -> str:
    """Return `text`, or if it exceeds `max_length` characters, a prefix and an ellipsis.

    The prefix never ends within a user name, of which `forget` could not recognise a part.

    >>> truncate_text("Moderated by the_cat", max_length=18)
    'Moderated by…'
    """
    if len(text) <= max_length:
        return text
    return TRAILING_NAME_PATTERN.sub("", text[:max_length])[: max_length - 1].rstrip() + "…"
