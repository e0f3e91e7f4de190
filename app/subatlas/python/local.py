"""`Local`: the Python API on a directory, with no server. Libraries are imported on first use."""

from collections.abc import Iterable, Mapping
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from subatlas.choices import MethodName
from subatlas.errors import BadQuestion
from subatlas.python import frames
from subatlas.python.base_client import BaseClient, check_name
from subatlas.python.change_methods import ChangeMethods
from subatlas.python.plot_methods import PlotMethods
from subatlas.query import requests
from subatlas.query.event_requests import ForgetUserRequest
from subatlas.query.graph_requests import SubgraphRankingRequest
from subatlas_loaders.common.progress import configure_progress_logging

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

    from subatlas.query.atlas import Atlas
    from subatlas.settings import Settings

COMPARISON_COLUMNS = (
    "change",
    "subreddit",
    "shared_before",
    "shared_after",
    "odds_ratio_before",
    "odds_ratio_after",
    "z",
    "sensitive",
)


class NamedActivity(NamedTuple):
    """The activity matrix, with the names of its rows and columns."""

    matrix: "csr_array"
    """Counts of comments and submissions, of shape (user_count, subreddit_count)."""
    users: list[str]
    subreddits: list[str]


class Local(BaseClient, ChangeMethods, PlotMethods):
    """Queries a snapshot in this process. Create one with `subatlas.open`.

    Beyond the methods of `Client`, it has those that read the store or take seconds. They report
    their progress on standard error if `progress` is set.
    """

    def __init__(self, atlas: "Atlas", progress: bool = True) -> None:
        self.atlas = atlas
        self._show_progress = progress

    def vectors(self, method: MethodName = "svd") -> "pd.DataFrame":
        """Return the subreddit vectors, adult subreddits included.

        Args:
            method: The embedding method.

        Returns:
            A row of unit length for each subreddit that has a vector, indexed by name.
        """
        import pandas as pd

        from subatlas.export.vectors import get_named_vectors

        options = requests.EmbeddingOptions.from_parameters(method=method)
        subreddit_names, subreddit_vectors = get_named_vectors(self.atlas, options.method)
        return pd.DataFrame(subreddit_vectors, pd.Index(subreddit_names, name="subreddit"))

    def activity(self) -> NamedActivity:
        """Return the user-by-subreddit counts as a SciPy matrix, with row and column names.

        Forgotten users and blocked subreddits are omitted. Adult subreddits are included.
        """
        from subatlas.snapshot import sections

        snapshot = self.atlas.snapshot
        user_subreddits = snapshot.open_section(sections.Activity).counts
        user_mask = ~self.atlas.visibility.forgotten_users.compute_user_mask()
        subreddit_mask = ~self.atlas.visibility.absent_mask
        return NamedActivity(
            matrix=user_subreddits[user_mask][:, subreddit_mask],
            users=snapshot.users.get_names(user_mask),
            subreddits=snapshot.subreddits.get_names(subreddit_mask),
        )

    def compare(
        self,
        subreddit: str,
        split_at: date | str,
        *,
        k: int = 10,
        include_adult: bool = False,
        include_sensitive: bool = False,
    ) -> "pd.DataFrame":
        """Find the neighbours that a subreddit gained and lost between two periods.

        Args:
            subreddit: The name of the subreddit.
            split_at: The start of the second period, in UTC unless it has a time zone.
            k: The maximum number of gained neighbours, and of lost ones.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.

        Returns:
            A row for each significant change. The column `change` is "gained" or "lost".
        """
        from subatlas.studies.compare import compare_periods

        request = requests.CompareRequest.from_parameters(
            split_at=split_at, k=k, include_adult=include_adult, include_sensitive=include_sensitive
        )
        with configure_progress_logging(self._show_progress):
            comparison: dict[str, Any] = dict(
                compare_periods(self.atlas, check_name(subreddit, "subreddit"), request)
            )
        comparison["results"] = [
            {"change": change, **neighbour}
            for change in ("gained", "lost")
            for neighbour in comparison.pop(change)
        ]
        return frames.build_frame(comparison, COMPARISON_COLUMNS)

    def timeline(
        self,
        subreddit: str,
        every: requests.PeriodLength = "month",
        *,
        period: str | Iterable[str] = (),
        since: date | str | None = None,
        until: date | str | None = None,
        k: int = 5,
        include_adult: bool = False,
        include_sensitive: bool = False,
    ) -> "pd.DataFrame":
        """Describe a subreddit in consecutive periods.

        Args:
            subreddit: The name of the subreddit.
            every: The length of a period.
            period: Periods as "[NAME=]START..END", with END excluded. They replace `every`.
            since: Use only activity from this date on.
            until: Use only activity before this date.
            k: The maximum length of each list of subreddits.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.

        Returns:
            A row for each period, with the subreddit's size, its neighbours, and the subreddits
            that its users came from and went to.
        """
        from subatlas.studies.timeline import compute_timeline

        request = requests.TimelineRequest.from_parameters(
            every=every,
            period=period,
            since=since,
            until=until,
            k=k,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
        )
        with configure_progress_logging(self._show_progress):
            response = compute_timeline(self.atlas, check_name(subreddit, "subreddit"), request)
        return frames.build_frame(response, list(response["results"][0]))

    def bots(self) -> "pd.DataFrame":
        """List the accounts in the store that look automated, with the reasons for each."""
        from subatlas.studies.bots import find_bots

        self.atlas.visibility.check_private()
        with configure_progress_logging(self._show_progress):
            return frames.build_bots_frame(find_bots(self.atlas.settings))

    def export(
        self,
        what: requests.ExportContent,
        out: str | PathLike[str],
        *,
        method: MethodName = "svd",
        include_adult: bool = False,
    ) -> None:
        """Write a table, vectors or a graph to a file, as `subatlas export` does.

        Args:
            what: The data to export.
            out: The output file. Its suffix selects the format and any compression.
            method: The embedding method, for "vectors".
            include_adult: Include adult subreddits in "network". Other exports always have them.
        """
        from subatlas.export.dispatch import export_snapshot

        request = requests.ExportRequest.from_parameters(
            what=what, out=parse_path(out, "out"), method=method, include_adult=include_adult
        )
        with configure_progress_logging(self._show_progress):
            export_snapshot(self.atlas, request)

    def publish(self, out: str | PathLike[str], site_only: bool = False) -> "Local | None":
        """Write a public copy of the snapshot, which has no user data, and a static site.

        Args:
            out: A new directory, or a published one to replace atomically.
            site_only: Write only the static site.

        Returns:
            The published snapshot, opened; or None with `site_only`.
        """
        from subatlas.operations.publish import publish_atlas

        output_directory = Path(out).expanduser().absolute()
        with configure_progress_logging(self._show_progress):
            publish_atlas(self.atlas, output_directory, site_only)
        return None if site_only else open(output_directory, progress=self._show_progress)

    def _execute_request(self, request: requests.BaseRequest) -> Mapping[str, Any]:
        if isinstance(request, ForgetUserRequest):
            return self._forget_user(request)
        if isinstance(request, SubgraphRankingRequest) and request.reads_store:
            from subatlas.studies.user_ranking import rank_users_in_subgraph

            with configure_progress_logging(self._show_progress):
                return rank_users_in_subgraph(self.atlas, request)
        if not requests.needs_resampling(request):  # No other query reports progress.
            return self.atlas.execute_request(request)
        with configure_progress_logging(self._show_progress):
            return self.atlas.execute_request(request)

    def _forget_user(self, request: ForgetUserRequest) -> Mapping[str, Any]:
        from subatlas.operations.forget import erase_forgotten_users

        response = self.atlas.hide_user(request)
        with configure_progress_logging(self._show_progress):
            erase_forgotten_users(self.atlas.settings)
        return {**response, "pending_erasures": 0}


def parse_path(path: object, parameter: str) -> Path:
    """Return `path` with `~` expanded. Raises `BadQuestion`, naming `parameter`, if not a path."""
    if not isinstance(path, str | PathLike):
        raise BadQuestion(f"{parameter}: takes a path, not {path!r}")
    return Path(path).expanduser()


def open(
    directory: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    progress: bool = True,
) -> Local:
    """Open a snapshot for queries. Raises `NoSnapshot` if there is none.

    Args:
        directory: A data directory, to open its current snapshot; or a snapshot's own directory,
            such as one written by `build --out` or `publish`.
        data: The data directory for the events and deletions of a snapshot that is outside one.
        progress: Report the progress of slow methods on standard error.
    """
    from subatlas.query.atlas import Atlas
    from subatlas.snapshot.manifest import MANIFEST_FILE
    from subatlas.snapshot.repository import SnapshotRepository

    path = parse_path(directory, "directory")
    is_snapshot = (path / MANIFEST_FILE).exists()
    snapshot_directory = path if is_snapshot else SnapshotRepository(path).get_current()
    data_directory = None if data is None else parse_path(data, "data")
    return Local(Atlas(snapshot_directory, data_directory), progress)


def open_built_snapshot(snapshot_directory: Path, settings: "Settings", progress: bool) -> Local:
    """Open `snapshot_directory` with the `settings` and data directory that it was built with."""
    from subatlas.query.atlas import Atlas

    return Local(Atlas(snapshot_directory, settings.data, settings), progress)
