"""Time the embedded graph algorithms beside NetworKit and igraph, on a snapshot's reply graph.

Needs `pip install networkit igraph`. A library that is not installed is reported and skipped.

Each measurement runs in its own process, which is killed if a call exceeds --timeout. The process
converts the graph, warms up on a small graph, and then times the algorithm. Conversion is timed
separately, since a build would pay for it once. Memory is the peak of the whole process.

Scores are scaled to the definitions in `subatlas.graph`, and compared with its results. Our one
pass computes both closeness and betweenness, so compare its time with the sum of a library's two.
"""

import argparse
import multiprocessing
import random
import resource
import sys
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, random_array, triu
from scipy.sparse.csgraph import connected_components

from subatlas.graph.adjacency import Adjacency
from subatlas.graph.backend import PAGERANK_DAMPING, choose_sources, renumber_by_size
from subatlas.graph.brandes import sum_paths
from subatlas.graph.eigenvector import compute_eigenvector_centrality
from subatlas.graph.label_propagation import propagate_labels
from subatlas.graph.louvain import run_louvain
from subatlas.graph.pagerank import solve_pagerank
from subatlas.graph.path_scores import PathSums, compute_betweenness, compute_closeness
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.sections import Replies
from subatlas_loaders.common.graph import InteractionGraph
from subatlas_loaders.common.machine import THREAD_COUNT

SCORE_ALGORITHMS = ("degree", "pagerank", "eigenvector", "closeness", "betweenness")
COMMUNITY_ALGORITHMS = ("louvain", "lpa")
ALGORITHMS = (*SCORE_ALGORITHMS, *COMMUNITY_ALGORITHMS, "components")
SEED = 0
TOP_USER_COUNT = 100
WARM_UP_USER_COUNT = 200
WARM_UP_SOURCE_COUNT = 16
STARTUP_TIMEOUT_SECONDS = 120
NETWORKIT_TOLERANCE = 1e-9


class Implementation:
    """One library's copy of a graph. A subclass has a `run_NAME` method for each of `ALGORITHMS`.

    Each method returns an array of shape (user_count,).
    """

    def __init__(self, reply_counts: csr_array, sources: NDArray[np.int64]) -> None:
        self.sources = sources
        self.user_count = reply_counts.shape[0]
        self.connected_count = int(np.count_nonzero(np.diff(reply_counts.indptr)))
        self.load_graph(reply_counts)

    def load_graph(self, reply_counts: csr_array) -> None:
        raise NotImplementedError

    def reset_seed(self) -> None:
        """Reseed the library's global generator, if it has one."""

    def compute_closeness_from_distances(self, get_distances) -> NDArray[np.float64]:
        """Apply our estimator to `get_distances(source)`, which is huge where there is no path."""
        source_counts = np.zeros(self.user_count)
        distance_sums = np.zeros(self.user_count)
        for source in self.sources.tolist():
            distances = np.asarray(get_distances(source), np.float64)
            reachable_mask = (distances > 0) & (distances < self.user_count)
            source_counts += reachable_mask
            distance_sums += np.where(reachable_mask, distances, 0)
        path_sums = PathSums(source_counts, distance_sums, np.zeros(self.user_count))
        return compute_closeness(path_sums, self.sources, self.connected_count)


class SubatlasImplementation(Implementation):
    """The algorithms of the embedded back end."""

    def load_graph(self, reply_counts):
        self.adjacency = Adjacency(reply_counts)

    def run_degree(self):
        return np.diff(self.adjacency.indptr)

    def run_pagerank(self):
        return solve_pagerank(self.adjacency)

    def run_eigenvector(self):
        return compute_eigenvector_centrality(self.adjacency)[0]

    def run_closeness(self):
        path_sums = sum_paths(self.adjacency, self.sources)
        return compute_closeness(path_sums, self.sources, self.connected_count)

    def run_betweenness(self):
        path_sums = sum_paths(self.adjacency, self.sources)
        return compute_betweenness(path_sums, self.sources, self.connected_count)

    def run_louvain(self):
        return run_louvain(self.adjacency, np.random.default_rng(SEED))

    def run_lpa(self):
        return propagate_labels(self.adjacency, np.random.default_rng(SEED))[0]

    def run_components(self):
        return self.adjacency.find_components()


class NetworKitImplementation(Implementation):
    """NetworKit, with as many threads as subatlas uses."""

    thread_count = THREAD_COUNT

    def load_graph(self, reply_counts):
        import networkit

        self.networkit = networkit
        networkit.setNumberOfThreads(self.thread_count)
        self.graph = networkit.GraphFromCoo(list_edges(reply_counts), n=self.user_count)

    def reset_seed(self):
        self.networkit.setSeed(SEED, True)  # True gives each thread its own stream.

    def run_degree(self):
        return np.array(self.networkit.centrality.DegreeCentrality(self.graph).run().scores())

    def run_pagerank(self):
        algorithm = self.networkit.centrality.PageRank(
            self.graph, damp=PAGERANK_DAMPING, tol=NETWORKIT_TOLERANCE
        )
        scores = np.array(algorithm.run().scores())
        return scores / scores.sum()

    def run_eigenvector(self):
        algorithm = self.networkit.centrality.EigenvectorCentrality(self.graph, NETWORKIT_TOLERANCE)
        return np.array(algorithm.run().scores())

    def run_closeness(self):
        # `ApproxCloseness` requires a connected graph, which a reply graph is not. `SPSP` runs one
        # search per thread, and stores a row for each, so it gets few sources at a time.
        distances_by_source = {}

        def get_distances(source):
            if source not in distances_by_source:
                batch = self.sources[self.sources >= source][: 4 * self.thread_count].tolist()
                search = self.networkit.distance.SPSP(self.graph, batch).run()
                distances_by_source.update(zip(batch, search.getDistances(True), strict=True))
            return distances_by_source.pop(source)

        return self.compute_closeness_from_distances(get_distances)

    def run_betweenness(self):
        # A different estimator (Geisberger et al., 2008), which draws its own sources.
        algorithm = self.networkit.centrality.EstimateBetweenness(
            self.graph, len(self.sources), True, self.thread_count > 1
        )
        return np.array(algorithm.run().scores())

    def run_louvain(self):
        algorithm = self.networkit.community.PLM(self.graph, refine=True)
        return np.array(algorithm.run().getPartition().getVector())

    def run_lpa(self):
        return np.array(self.networkit.community.PLP(self.graph).run().getPartition().getVector())

    def run_components(self):
        algorithm = self.networkit.components.ConnectedComponents(self.graph)
        return np.array(algorithm.run().getPartition().getVector())


class SerialNetworKitImplementation(NetworKitImplementation):
    """NetworKit on one thread, where a seed can make its results repeatable."""

    thread_count = 1


class IgraphImplementation(Implementation):
    """python-igraph."""

    def load_graph(self, reply_counts):
        import igraph

        edges = np.column_stack(list_edges(reply_counts)).astype(np.int64)
        self.graph = igraph.Graph(n=self.user_count, edges=edges)

    def reset_seed(self):
        random.seed(SEED)  # igraph draws from Python's global generator.

    def run_degree(self):
        return np.array(self.graph.degree())

    def run_pagerank(self):
        return np.array(self.graph.pagerank(damping=PAGERANK_DAMPING))

    def run_eigenvector(self):
        scores = np.array(self.graph.eigenvector_centrality())  # Scaled to a maximum of 1.
        return scores / np.linalg.norm(scores)

    def run_closeness(self):
        # `Graph.closeness` searches from every user that it scores, and cannot sample.
        return self.compute_closeness_from_distances(lambda source: self.graph.distances(source)[0])

    def run_betweenness(self):
        # igraph halves the dependencies on an undirected graph.
        dependencies = 2 * np.array(self.graph.betweenness(sources=self.sources.tolist()))
        zeros = np.zeros(self.user_count)
        path_sums = PathSums(zeros, zeros, dependencies)
        return compute_betweenness(path_sums, self.sources, self.connected_count)

    def run_louvain(self):
        return np.array(self.graph.community_multilevel().membership)

    def run_lpa(self):
        return np.array(self.graph.community_label_propagation().membership)

    def run_components(self):
        return np.array(self.graph.connected_components().membership)


IMPLEMENTATIONS = {
    "subatlas": SubatlasImplementation,
    "networkit": NetworKitImplementation,
    "networkit-serial": SerialNetworKitImplementation,
    "igraph": IgraphImplementation,
}


@dataclass(frozen=True)
class Measurement:
    """The timed calls of one algorithm in one library."""

    conversion_seconds: float
    call_seconds: list[float]
    results: list[NDArray]
    peak_memory_mib: float


class MeasurementError(Exception):
    """A measurement's process raised an exception, died or timed out."""


def list_edges(reply_counts: csr_array) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """Return the two endpoints of each undirected edge, once."""
    upper_triangle = triu(reply_counts, k=1, format="coo")
    return upper_triangle.row.astype(np.uint64), upper_triangle.col.astype(np.uint64)


def read_reply_counts(snapshot_directory: Path) -> csr_array:
    return Snapshot(snapshot_directory).open_section(Replies).counts


def select_sources(reply_counts: csr_array, source_count: int | None) -> NDArray[np.int64]:
    """Sample `source_count` connected users, or as many as a build would if it is None."""
    rng = np.random.default_rng(SEED)
    connected_users = np.flatnonzero(np.diff(reply_counts.indptr))
    if source_count is not None:
        source_count = min(source_count, len(connected_users))
        return np.sort(rng.choice(connected_users, source_count, replace=False))
    graph = InteractionGraph([], [], csr_array((0, 0)), reply_counts)
    sources = choose_sources(graph, rng, None)
    return connected_users if sources is None else sources


def warm_up(implementation_class: type[Implementation], algorithm: str) -> None:
    """Run `algorithm` on a small graph, to import the library and compile or load its kernels."""
    shape = (WARM_UP_USER_COUNT, WARM_UP_USER_COUNT)
    upper_triangle = triu(random_array(shape, density=0.1, rng=SEED), k=1)
    reply_counts = csr_array(upper_triangle + upper_triangle.T)
    sources = select_sources(reply_counts, WARM_UP_SOURCE_COUNT)
    getattr(implementation_class(reply_counts, sources), f"run_{algorithm}")()


def run_worker(
    pipe: Connection,
    library: str,
    algorithm: str,
    snapshot_directory: Path,
    sources: NDArray[np.int64],
    repeat_count: int,
) -> None:
    """Send `(seconds, result, peak_memory_mib)` after each stage, or a string on failure.

    The stages are the warm-up, the conversion and then each of `repeat_count` calls.
    """

    def time_stage(run_stage, *, should_send_result=False):
        start_time = time.perf_counter()
        result = run_stage()
        seconds = time.perf_counter() - start_time
        pipe.send((seconds, result if should_send_result else None, read_peak_memory_mib()))
        return result

    try:
        implementation_class = IMPLEMENTATIONS[library]
        time_stage(lambda: warm_up(implementation_class, algorithm))
        reply_counts = read_reply_counts(snapshot_directory)
        reply_counts.indices.sum()  # Page in the memory-mapped edges before any timing.
        implementation = time_stage(lambda: implementation_class(reply_counts, sources))
        for _ in range(repeat_count):
            implementation.reset_seed()
            time_stage(getattr(implementation, f"run_{algorithm}"), should_send_result=True)
    except Exception as error:
        pipe.send(f"failed: {error!r}")


def read_peak_memory_mib() -> float:
    """Return this process's peak resident memory."""
    status_path = Path("/proc/self/status")
    if status_path.exists():  # On Linux, `ru_maxrss` would include the parent's peak.
        return int(status_path.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure_algorithm(
    library: str,
    algorithm: str,
    snapshot_directory: Path,
    sources: NDArray[np.int64],
    options: argparse.Namespace,
) -> Measurement:
    """Run `run_worker` in a new process, and raise `MeasurementError` if it does not finish."""
    # A process, because a call into C++ cannot be interrupted. OpenMP does not survive a fork.
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    arguments = (sender, library, algorithm, snapshot_directory, sources, options.repeats)
    process = context.Process(target=run_worker, args=arguments)
    process.start()
    sender.close()

    def receive_stage(stage: str, timeout_seconds: float):
        if not receiver.poll(timeout_seconds):
            raise MeasurementError(f"timed out after {timeout_seconds:g} s, in the {stage}")
        try:
            message = receiver.recv()
        except EOFError:
            process.join()
            raise MeasurementError(f"died with status {process.exitcode}, in the {stage}") from None
        if isinstance(message, str):
            raise MeasurementError(message)
        return message

    try:
        receive_stage("warm-up", STARTUP_TIMEOUT_SECONDS)
        conversion_seconds, _, _ = receive_stage("conversion", options.timeout)
        calls = [receive_stage("call", options.timeout) for _ in range(options.repeats)]
    finally:
        process.kill()
        process.join()
    call_seconds, results, peak_memory_mib = map(list, zip(*calls, strict=True))
    return Measurement(conversion_seconds, call_seconds, results, peak_memory_mib[-1])


def compute_modularity(reply_counts: csr_array, labels: NDArray[np.int32]) -> float:
    """Return the modularity of `labels` on the unweighted graph."""
    user_degrees = np.diff(reply_counts.indptr)
    internal_mask = np.repeat(labels, user_degrees) == labels[reply_counts.indices]
    volume_fractions = np.bincount(labels, user_degrees) / reply_counts.nnz
    return float(internal_mask.mean() - (volume_fractions**2).sum())


def describe_quality(
    algorithm: str, result: NDArray, reference: NDArray | None, reply_counts: csr_array
) -> str:
    """Describe `result`, and its agreement with our `reference` result if there is one."""
    if algorithm in SCORE_ALGORITHMS:
        if reference is None:
            return "no reference"
        relative_error = np.abs(result - reference).sum() / np.abs(reference).sum()
        top_users = np.argsort(-result, kind="stable")[:TOP_USER_COUNT]
        reference_top_users = np.argsort(-reference, kind="stable")[:TOP_USER_COUNT]
        shared_count = len(np.intersect1d(top_users, reference_top_users))
        return f"relative L1 difference {relative_error:.1e}, top {shared_count}/{len(top_users)}"

    labels = renumber_by_size(result)
    if algorithm == "components":
        _, expected_labels = connected_components(reply_counts, directed=False)
        is_correct = np.array_equal(labels, renumber_by_size(expected_labels))
        return f"{labels.max() + 1:,} components, {'same as' if is_correct else 'NOT'} SciPy's"
    sizes = np.bincount(labels)
    description = (
        f"modularity {compute_modularity(reply_counts, labels):.4f}, "
        f"{np.count_nonzero(sizes > 1):,} communities, largest {sizes[0] / len(labels):.0%}"
    )
    if reference is not None:
        # Imported here, so that it adds nothing to the workers' memory.
        from sklearn.metrics import normalized_mutual_info_score

        description += f", NMI {normalized_mutual_info_score(reference, labels):.2f}"
    return description


def format_measurement(measurement: Measurement) -> str:
    """Format the fastest call, the conversion, the memory, and whether the calls were identical."""
    first_result, *other_results = measurement.results
    is_repeatable = all(np.array_equal(first_result, result) for result in other_results)
    repeatability = ("yes" if is_repeatable else "no") if other_results else "-"
    return (
        f"{min(measurement.call_seconds):9.3f}{measurement.conversion_seconds:11.2f}"
        f"{measurement.peak_memory_mib:8.0f}  {repeatability:<11}"
    )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_directory", type=Path, help="its current snapshot must have replies")
    parser.add_argument("--algorithms", nargs="+", choices=ALGORITHMS, default=ALGORITHMS)
    parser.add_argument("--libraries", nargs="+", choices=IMPLEMENTATIONS, default=IMPLEMENTATIONS)
    parser.add_argument("--sources", type=int, help="source count (default: as in a build)")
    parser.add_argument("--timeout", type=float, default=300, help="seconds a call (default: 300)")
    parser.add_argument("--repeats", type=int, default=2, help="calls to time (default: 2)")
    options = parser.parse_args()
    if options.repeats < 1 or (options.sources is not None and options.sources < 1):
        parser.error("--repeats and --sources must be at least 1")
    return options


def main() -> None:
    options = parse_options()
    snapshot_directory = SnapshotRepository(options.data_directory).get_current()
    reply_counts = read_reply_counts(snapshot_directory)
    if not reply_counts.nnz:
        sys.exit(f"The snapshot in {snapshot_directory} has no replies.")
    sources = select_sources(reply_counts, options.sources)
    print(
        f"{reply_counts.shape[0]:,} users, {reply_counts.nnz // 2:,} edges, "
        f"{len(sources):,} sources, {THREAD_COUNT} threads"
    )
    print(f"{'':<20}{'call, s':>9}{'convert, s':>11}{'MiB':>8}  {'repeatable':<11} quality")
    for algorithm in options.algorithms:
        print(algorithm, flush=True)
        reference = None
        # In the order of `IMPLEMENTATIONS`, so that our result is available as the reference.
        for library in (name for name in IMPLEMENTATIONS if name in options.libraries):
            try:
                measurement = measure_algorithm(
                    library, algorithm, snapshot_directory, sources, options
                )
            except MeasurementError as error:
                print(f"  {library:<18}{error}", flush=True)
                continue
            result = measurement.results[0]
            if library == "subatlas":
                reference = result
            quality = describe_quality(algorithm, result, reference, reply_counts)
            print(f"  {library:<18}{format_measurement(measurement)} {quality}", flush=True)


if __name__ == "__main__":
    main()
