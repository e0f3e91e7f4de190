"""The inputs that every model is trained on."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Indices, Ints
from subatlas.models.overlap_table import OverlapTable
from subatlas.settings import Settings
from subatlas.snapshot.reader import SectionReader
from subatlas.snapshot.sections import Activity, Replies, SubredditDetails, Timestamps

if TYPE_CHECKING:
    from subatlas_loaders.corpus import Corpus


@dataclass(frozen=True)
class UserHistory:
    """The data about all users up to one point in time. A field is None if it is unavailable."""

    activity: csr_array
    """Shape (user_count, subreddit_count): counts, or karma if `weight_by` is set to "score"."""
    last_seen: Timestamps | None = None
    """Shape (activity.nnz,): the Unix time of the latest post for each entry of `activity`."""
    replies: csr_array | None = None
    """Shape (user_count, user_count): symmetric reply counts."""
    keywords: Ints | None = None
    """Shape (user_count, 25): word ids, padded with `NO_INDEX`."""

    @classmethod
    def from_snapshot(cls, snapshot: SectionReader) -> Self:
        """Read the activity, its times and any replies from `snapshot`. `keywords` is None."""
        activity = snapshot.open_section(Activity)
        has_replies = snapshot.has_section(Replies) and snapshot.open_section(Replies).counts.nnz
        replies = snapshot.open_section(Replies).counts if has_replies else None
        return cls(activity.to_weighted_matrix(), activity.last_seen, replies)


@dataclass(frozen=True)
class TrainingSplit:
    """A division of the activity into an observed part, and a held-out part to be predicted."""

    observed: UserHistory
    """The model's input, with a row for every user."""
    held_out: csr_array
    """Shape (len(users), subreddit_count): the memberships that are not in `observed`."""
    users: Indices
    """The users to train on. Each has both observed and held-out memberships."""


@dataclass(frozen=True)
class TrainingData:
    """The argument of each model's `train` method."""

    snapshot: SectionReader
    """The sections that have been built so far."""
    history: UserHistory
    make_splits: Callable[["TrainingData", int], Iterator[TrainingSplit]]
    """Yields training splits. Its second argument is the maximum user count of a split."""
    settings: Settings
    descriptions: Mapping[int, str] = field(default_factory=dict)
    """The description of each subreddit that has metadata, by subreddit index."""
    corpus: "Corpus | None" = None
    """The source records, if they are available. A migration has none."""
    overlap_table: OverlapTable | None = None
    """If set, models train on it, and `history` has no users."""
    min_shared_users: int = 1
    """A pair of subreddits with fewer shared users counts as sharing none."""

    def read_public_descriptions(self) -> dict[int, str]:
        """Return `descriptions` without account names, for a model that can reveal its input."""
        if not self.descriptions:
            return {}
        return self.snapshot.open_section(SubredditDetails).decode_texts()[1]

    @staticmethod
    def from_overlap_table(
        snapshot: SectionReader, table: OverlapTable, settings: Settings, min_shared_users: int = 1
    ) -> "TrainingData":
        """Return training data that holds `table`, with an empty history and no splits."""
        empty_history = UserHistory(csr_array((0, len(table.names)), dtype=np.float32))
        return TrainingData(
            snapshot,
            empty_history,
            lambda *_: iter(()),
            settings,
            overlap_table=table,
            min_shared_users=min_shared_users,
        )

    def create_rng(self, stream_name: str) -> np.random.Generator:
        """Return a new random generator, seeded by `settings.seed` and `stream_name`.

        Each name gives an independent stream, so skipping one model cannot change another.
        Changing a name changes the trained arrays.
        """
        return np.random.default_rng([self.settings.seed, crc32(stream_name.encode())])
