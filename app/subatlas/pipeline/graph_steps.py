"""The build steps that a graph back end computes."""

import numpy as np
from scipy.sparse import csr_array

from subatlas.graph.backend import GraphBackend, choose_sources, compute_sampling_error_bounds
from subatlas.models.training import TrainingData
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import Activity, Cooccurrence, Replies, UserNames, UserScoreArrays
from subatlas_loaders.common.graph import EncodedNames, InteractionGraph
from subatlas_loaders.tigergraph.push_registry import PushRegistry


class GraphStepRunner:
    """Runs the steps `users` and `cooccurrence`, and loads the graph into `backend` only once."""

    def __init__(self, backend: GraphBackend, training_data: TrainingData) -> None:
        self._backend = backend
        self._training_data = training_data
        self._loaded_graph: InteractionGraph | None = None

    def score_users(self) -> list[Section]:
        """Compute each user's centrality scores and communities in the reply graph.

        Raises `Unsupported` if the step `replies` did not run.
        """
        training_data = self._training_data
        training_data.snapshot.open_section(
            Replies
        )  # Raises with the reason that they are unavailable.
        graph = self._load_graph()
        sample_count = training_data.settings.centrality_samples
        sources = choose_sources(graph, training_data.create_rng("sources"), sample_count)
        scores = self._backend.compute_centralities(sources)
        communities = self._backend.detect_communities()
        sampling = compute_sampling_error_bounds(graph, sources) | self._backend.approximations
        return [UserScoreArrays(**vars(scores), **vars(communities), sampling=sampling)]

    def count_cooccurrence(self) -> list[Section]:
        """Count, for each pair of subreddits, the users with enough comments in both."""
        self._load_graph()
        min_comment_count = self._training_data.settings.cooccurrence_min_comments
        return [
            Cooccurrence(self._backend.count_cooccurrence(min_comment_count), min_comment_count)
        ]

    def _load_graph(self) -> InteractionGraph:
        """Load the graph into the back end, unless it is loaded, and return it.

        Its edges are memory-mapped from the files of the snapshot that is being written.
        """
        if self._loaded_graph is not None:
            return self._loaded_graph
        snapshot = self._training_data.snapshot
        settings = self._training_data.settings
        user_names = EncodedNames(snapshot.open_section(UserNames).names)
        user_count = len(user_names)
        reply_counts = self._training_data.history.replies
        if reply_counts is None:
            reply_counts = csr_array((user_count, user_count), dtype=np.int32)
        user_subreddits = snapshot.open_section(Activity).counts
        graph = InteractionGraph(
            user_names, snapshot.subreddits.all_names, user_subreddits, reply_counts
        )
        if settings.graph == "tigergraph":
            # Recorded before loading, so that `forget` also knows of a partly loaded server.
            PushRegistry(settings.data).record_push(settings.to_tigergraph_server(), user_count)
        self._backend.load_graph(graph)
        self._loaded_graph = graph
        return graph
