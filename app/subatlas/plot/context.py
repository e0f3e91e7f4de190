"""The data and options that every panel is drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from subatlas.arrays import Indices, Mask
from subatlas.errors import BadQuestion, Unsupported
from subatlas.plot.anonymity import MIN_GROUP_SIZE, TOO_FEW_USERS_MESSAGE
from subatlas.plot.chains import CommentChains, measure_chains
from subatlas.query.atlas import Atlas
from subatlas.query.plot_requests import PlotOptions
from subatlas.snapshot.reader import SectionType, Snapshot
from subatlas.snapshot.sections import Comments


@dataclass(frozen=True)
class PlotContext:
    """The atlas to draw, the options, and the results that several panels share."""

    atlas: Atlas
    data_directory: Path
    """The data directory, where `evaluate` saves its results."""
    include_adult: bool
    """Whether adult subreddits may be named. They count in totals either way."""
    include_users: bool = False
    """Whether single users and comments may be shown. If False, every panel is anonymous."""
    options: PlotOptions = field(default_factory=PlotOptions)
    """The options of single charts. The report uses the defaults."""
    names: Sequence[str] = ()
    """The positional arguments of `plot`."""

    @property
    def snapshot(self) -> Snapshot:
        """The snapshot of `atlas`."""
        return self.atlas.snapshot

    @cached_property
    def visible_subreddit_mask(self) -> Mask:
        """For each subreddit, whether the atlas's visibility rules allow its name to be shown."""
        return ~self.atlas.visibility.get_hidden_mask(self.include_adult)

    @property
    def min_group_size(self) -> int:
        """The minimum number of users, comments or chains that a statistic is computed from."""
        return 1 if self.include_users else MIN_GROUP_SIZE

    @property
    def comments(self) -> Comments:
        """The snapshot's reply tree. Raises `Unsupported` if it has none."""
        return self.open_user_section(Comments)

    @cached_property
    def chains(self) -> CommentChains:
        """The root-to-leaf paths of the reply tree."""
        return measure_chains(self.comments.parent, self.comments.author)

    def open_user_section(self, section: type[SectionType]) -> SectionType:
        """Open `section`, which has user data. Raises `Unsupported` if absent or in public mode."""
        self.atlas.visibility.check_private()
        return self.snapshot.open_section(section)

    def get_single_name(self, description: str) -> str:
        """Return the only item of `names`. Raises `BadQuestion`, with `description`, otherwise."""
        if len(self.names) != 1:
            raise BadQuestion(f"This chart takes one {description}, but got {len(self.names)}.")
        return self.names[0]

    def get_subreddit_labels(self, rows: Indices) -> list[str]:
        """Return the name of each subreddit in `rows`, with a flag if it is sensitive."""
        names = self.snapshot.subreddits.get_names(rows)
        sensitive_mask = self.atlas.visibility.sensitive_mask[rows]
        return [
            f"{name} (sensitive)" if is_sensitive else name
            for name, is_sensitive in zip(names, sensitive_mask, strict=True)
        ]

    def check_has_data(self) -> None:
        """Raise `Unsupported` if every user of the snapshot has been forgotten."""
        manifest = self.snapshot.manifest
        if not (manifest.counts.users or manifest.overlap_source):
            raise Unsupported("Every user has been forgotten, so there is nothing to report.")

    def check_group_size(self, group_size: int) -> None:
        """Raise `Unsupported` if `group_size` is below `min_group_size`."""
        if group_size < self.min_group_size:
            raise Unsupported(TOO_FEW_USERS_MESSAGE)

    def compute_listable_mask(self) -> Mask:
        """Return, for each subreddit, whether a panel may show its name and its totals.

        A listable subreddit is visible and has at least `min_group_size` users, because the totals
        of a smaller one describe its individual users. Raises `Unsupported` if no subreddit has
        that many users.
        """
        user_counts = self.snapshot.user_counts
        self.check_group_size(user_counts.max())
        return np.asarray(self.visible_subreddit_mask & (user_counts >= self.min_group_size))
