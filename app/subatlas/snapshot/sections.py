"""The sections that describe the input data. Each model declares its own beside its code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Floats, Ints, replace_values
from subatlas.choices import CentralityName, CommunityAlgorithm
from subatlas.snapshot.packed_texts import PackedTexts, TextBytes, TextLengths, pack_texts
from subatlas.snapshot.schema import COMMENT, SUBREDDIT, USER, Axes, Section

ByteStrings = NDArray[np.bytes_]
"""Fixed-width UTF-8 strings."""
Timestamps = NDArray[np.uint32]
"""Seconds since 1970, or 0 where there is no date."""

MISSING_SCORE = int(np.iinfo(np.int32).min)
TitlesAndDescriptions = tuple[dict[int, str], dict[int, str]]
"""Both are keyed by subreddit index, and omit the subreddits that have no such text."""
UNKNOWN_COUNT = -1
USER_SCORES: tuple[str, ...] = (*get_args(CentralityName), *get_args(CommunityAlgorithm))


@dataclass(frozen=True)
class Subreddits(Section, name="subreddits"):
    """Every subreddit. A build sorts them by descending user count, so the largest are a prefix."""

    names: Annotated[ByteStrings, Axes(SUBREDDIT)]
    user_counts: Annotated[Ints, Axes(SUBREDDIT)]
    comment_counts: Annotated[NDArray[np.int64], Axes(SUBREDDIT)]
    last_active: Annotated[Timestamps, Axes(SUBREDDIT)]


@dataclass(frozen=True)
class DetailTexts:
    """Subreddits' titles and descriptions, concatenated in subreddit order. A length may be 0."""

    title_lengths: Annotated[TextLengths, Axes(SUBREDDIT)]
    title_bytes: Annotated[TextBytes, Axes(entries_of="title_lengths")]
    description_lengths: Annotated[TextLengths, Axes(SUBREDDIT)]
    description_bytes: Annotated[TextBytes, Axes(entries_of="description_lengths")]

    def replace_texts(self, titles: Mapping[int, str], descriptions: Mapping[int, str]) -> Self:
        """Return a copy with only `titles` and `descriptions`, which are keyed by subreddit."""
        title_lengths, title_bytes = pack_texts(titles, len(self.title_lengths))
        description_lengths, description_bytes = pack_texts(descriptions, len(self.title_lengths))
        return replace(
            self,
            title_lengths=title_lengths,
            title_bytes=title_bytes,
            description_lengths=description_lengths,
            description_bytes=description_bytes,
        )

    def decode_texts(self, rows: Sequence[int] | None = None) -> TitlesAndDescriptions:
        """Return the texts of the subreddits `rows`: by default, of all."""
        rows = range(len(self.title_lengths)) if rows is None else rows
        return self.titles.decode_rows(rows), self.descriptions.decode_rows(rows)

    @cached_property
    def titles(self) -> PackedTexts:
        return PackedTexts(self.title_lengths, self.title_bytes)

    @cached_property
    def descriptions(self) -> PackedTexts:
        return PackedTexts(self.description_lengths, self.description_bytes)


@dataclass(frozen=True)
class SubredditDetails(DetailTexts, Section, name="details"):
    """What the input's subreddit metadata states. Snapshots of formats 1 and 2 lack it.

    The texts have no account names, so they, and whatever is computed from them, can be published.
    """

    subscriber_counts: Annotated[Ints, Axes(SUBREDDIT, fill_value=UNKNOWN_COUNT)]


@dataclass(frozen=True)
class PrivateDetails(DetailTexts, Section, name="details.private"):
    """The original of each text that lost an account name in `SubredditDetails`."""


@dataclass(frozen=True)
class UserNames(Section, name="names"):
    """Every user's name, sorted by its lower-case form."""

    names: Annotated[ByteStrings, Axes(USER)]


@dataclass(frozen=True)
class Activity(Section, name="activity"):
    """The users-by-subreddits matrix, from which every model is trained."""

    counts: Annotated[csr_array, Axes(USER, SUBREDDIT, sparse=np.int32)]
    """The number of comments plus submissions."""
    submissions: Annotated[csr_array, Axes(USER, SUBREDDIT, sparse=np.int32)]
    """The number of submissions alone."""
    karma: Annotated[Floats | None, Axes(entries_of="counts")] = None
    """The total score, at least 1. Present only if the setting `weight_by` is "score"."""
    last_seen: Annotated[Timestamps | None, Axes(entries_of="counts")] = None
    """The time of the latest record. Absent if the data has no dates."""

    @property
    def weights(self) -> NDArray[np.int32] | Floats:
        """The value that models train on, for each stored entry of `counts`."""
        return self.counts.data if self.karma is None else self.karma

    def to_weighted_matrix(self) -> csr_array:
        """Return `weights` as a float32 matrix of shape (user_count, subreddit_count)."""
        return replace_values(self.counts, self.weights)


@dataclass(frozen=True)
class EventActivity(Section, name="activity.events"):
    """The part of `Activity` that came from events. Absent if there have never been any.

    A query subtracts it before it applies the event log, so that each event counts once.
    """

    weights: Annotated[csr_array, Axes(USER, SUBREDDIT, sparse=np.int32)]
    digest: str
    """Tells `update` whether the events have changed."""


@dataclass(frozen=True)
class Replies(Section, name="replies"):
    """The undirected reply graph between users."""

    counts: Annotated[csr_array, Axes(USER, USER, sparse=np.int32)]
    """Symmetric: the number of replies between two users, in both directions."""


@dataclass(frozen=True)
class UserScoreArrays(Section, name="users"):
    """Each user's centralities and communities, as `graph.backend` defines them."""

    degree: Annotated[Ints, Axes(USER)]
    pagerank: Annotated[NDArray[np.float64], Axes(USER)]
    closeness: Annotated[NDArray[np.float64], Axes(USER)]
    betweenness: Annotated[NDArray[np.float64], Axes(USER)]
    eigenvector: Annotated[NDArray[np.float64], Axes(USER)]
    louvain: Annotated[Ints, Axes(USER, fill_value=NO_INDEX)]
    lpa: Annotated[Ints, Axes(USER, fill_value=NO_INDEX)]
    sampling: dict[str, float]
    """Sample sizes and error bounds of the scores that are estimates. Empty if all are exact."""

    def get_scores(self, name: str, rows: int | slice = slice(None)) -> NDArray[Any]:
        """Return `rows` of one of `USER_SCORES`. A user without replies has the community -1."""
        scores = np.asarray(getattr(self, name)[rows])
        if name in get_args(CommunityAlgorithm):
            return np.where(self.degree[rows] > 0, scores, NO_INDEX)
        return scores

    def list_estimated(self) -> list[str]:
        """Return the names of the scores that were sampled, or that did not converge."""
        sampling_keys = {
            "closeness": "sources",
            "betweenness": "sources",
            "eigenvector": "eigenvector_residual",
            "lpa": "lpa_unsettled_users",
        }
        return [score for score, key in sampling_keys.items() if key in self.sampling]


@dataclass(frozen=True)
class Cooccurrence(Section, name="cooccurrence"):
    """The subreddits-by-subreddits matrix from which the community2vec methods are trained."""

    shared_user_counts: Annotated[csr_array, Axes(SUBREDDIT, SUBREDDIT, sparse=np.int32)]
    """The number of users who have at least `min_comments` in both subreddits."""
    min_comments: int | None
    """None for an overlap table, whose own threshold is unknown."""


@dataclass(frozen=True)
class Comments(Section, name="comments"):
    """The reply tree. It keeps the comments of deleted authors and bots, whose `author` is -1."""

    id: Annotated[ByteStrings, Axes(COMMENT)]
    parent: Annotated[Ints, Axes(COMMENT, value_axis=COMMENT)]
    author: Annotated[Ints, Axes(COMMENT, value_axis=USER)]
    subreddit: Annotated[Ints, Axes(COMMENT, value_axis=SUBREDDIT)]
    created_utc: Annotated[Timestamps, Axes(COMMENT)]
    score: Annotated[Ints, Axes(COMMENT)]
    """`MISSING_SCORE` where there is none."""
    degree: Annotated[Ints, Axes(COMMENT)]
    pagerank: Annotated[Floats, Axes(COMMENT)]


def to_timestamps(seconds: NDArray[np.int64]) -> Timestamps:
    """Convert Unix `seconds` to uint32, clipping times before 1970 or after 2106."""
    return seconds.clip(0, np.iinfo(np.uint32).max).astype(np.uint32)
