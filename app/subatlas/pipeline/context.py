"""The inputs that the steps of one build share."""

from functools import cached_property

from subatlas.errors import Unsupported
from subatlas.graph.backend import GraphBackend
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.safety.inference import RedditFlags
from subatlas.models.training import TrainingData, UserHistory
from subatlas.pipeline.data_sections import get_descriptions
from subatlas.pipeline.graph_steps import GraphStepRunner
from subatlas.pipeline.splits import generate_training_splits
from subatlas.settings import Settings
from subatlas.snapshot.reader import NO_USERS_IN_OVERLAP_TABLE
from subatlas.snapshot.writer import SnapshotWriter
from subatlas_loaders.corpus import Corpus


class BuildContext:
    """The source of a build and the sections written so far, as each `BuildStep` receives them.

    `source` is a corpus of stored records, or an overlap table. An overlap table has no users,
    and needs no `backend`.
    """

    def __init__(
        self,
        source: Corpus | OverlapTable,
        writer: SnapshotWriter,
        settings: Settings,
        backend: GraphBackend | None = None,
    ) -> None:
        self.source = source
        self.writer = writer
        self.settings = settings
        self._backend = backend

    @property
    def corpus(self) -> Corpus:
        """The stored records. Raises `Unsupported` if the source is an overlap table."""
        if isinstance(self.source, OverlapTable):
            raise Unsupported(NO_USERS_IN_OVERLAP_TABLE)
        return self.source

    @cached_property
    def training_data(self) -> TrainingData:
        """The input of every model. It includes the replies, so their step must not access it."""
        if isinstance(self.source, OverlapTable):
            return TrainingData.from_overlap_table(self.writer, self.source, self.settings)
        return TrainingData(
            self.writer,
            UserHistory.from_snapshot(self.writer),
            generate_training_splits,
            self.settings,
            get_descriptions(self.source, self.writer.subreddits.all_names),
            self.source,
        )

    @cached_property
    def graph_runner(self) -> GraphStepRunner:
        """The runner of the graph back end. Raises `Unsupported` if the build has no back end."""
        if self._backend is None:
            raise Unsupported(NO_USERS_IN_OVERLAP_TABLE)
        return GraphStepRunner(self._backend, self.training_data)

    def get_reddit_flags(self) -> RedditFlags:
        """Return the flags that the source states. An overlap table states none."""
        subreddit_names = self.writer.subreddits.all_names
        if isinstance(self.source, OverlapTable):
            return RedditFlags.create_empty(len(subreddit_names))
        return RedditFlags.from_corpus(self.source, subreddit_names)
