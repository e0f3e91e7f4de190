"""Time the pipeline from a dump to every user's recommendations, against `baseline_pipeline.py`.

.venv/bin/python scripts/benchmarks/pipeline.py [DUMP]
"""

import argparse
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import INPUT_HELP, SUBATLAS_EXECUTABLE, print_timing, resolve_input, time_process
from scipy.sparse import csr_array, load_npz

from subatlas_loaders.common.graph import InteractionGraph

BASELINE_SCRIPT = Path(__file__).with_name("baseline_pipeline.py")
# The build steps that have no equivalent in the baseline.
SKIPPED_STEPS = ("comments", "svd", "explicit", "pca", "glove", "map", "jaccard", "knn", "network")
NETWORKX_STAGES = ("PageRank", "degree", "Louvain", "label propagation")
PIPELINE_TARGET_SPEEDUP = 2
GRAPH_TARGET_SPEEDUP = 20


def time_subatlas(dump_path: Path, data_directory: Path, output_directory: Path) -> float:
    """Run `ingest`, `build` and `recommend --all`, and return their total time in seconds."""
    commands: dict[str, list[str | Path]] = {
        "ingest": ["ingest", dump_path],
        "build": ["build", *(f"--skip={name}" for name in SKIPPED_STEPS)],
        "recommend --all": ["recommend", "--all", "--out", output_directory / "subatlas.csv"],
    }
    return sum(
        time_process(label, SUBATLAS_EXECUTABLE, *arguments, "--data", data_directory)
        for label, arguments in commands.items()
    )


def time_embedded_backend(reply_counts: csr_array) -> float:
    """Run the graph algorithms on `reply_counts`, and return their total time in seconds."""
    # Imported here, because every timed command would inherit Numba's memory as its peak.
    from subatlas.graph.backend import compute_degrees
    from subatlas.graph.embedded import EmbeddedBackend

    user_count = reply_counts.shape[0]
    user_names = list(map(str, range(user_count)))
    graph = InteractionGraph(user_names, [], csr_array((user_count, 0)), reply_counts)
    backend = EmbeddedBackend(seed=0)
    stages: dict[str, Callable[[], object]] = {
        "loading": lambda: backend.load_graph(graph),
        "PageRank": backend.compute_pagerank,
        "degree": lambda: compute_degrees(graph),
        "Louvain and label propagation": backend.detect_communities,
    }
    total_seconds = 0.0
    for label, run_stage in stages.items():
        start_time = time.perf_counter()
        run_stage()
        seconds = time.perf_counter() - start_time
        print_timing(label, seconds)
        total_seconds += seconds
    return total_seconds


def print_speedup(label: str, seconds: float, baseline_seconds: float, target: float) -> None:
    print(
        f"{label}: {seconds:.2f} s against {baseline_seconds:.2f} s, "
        f"speedup {baseline_seconds / seconds:.1f}; target {target}."
    )


def run_benchmark(dump_path: Path, data_directory: Path, scratch_directory: Path) -> None:
    """Time both pipelines on `dump_path`, then both graph libraries on the baseline's graph."""
    print("subatlas")
    subatlas_seconds = time_subatlas(dump_path, data_directory, scratch_directory)
    print_timing("total", subatlas_seconds)

    print("Baseline")
    baseline_seconds = time_process(
        "total", sys.executable, BASELINE_SCRIPT, dump_path, scratch_directory
    )
    seconds_by_stage = json.loads((scratch_directory / "seconds.json").read_text())
    for stage, seconds in seconds_by_stage.items():
        print_timing(f"  {stage}", seconds)

    reply_counts = csr_array(load_npz(scratch_directory / "replies.npz"))
    edge_count = reply_counts.nnz // 2
    print(f"The embedded back end, on {reply_counts.shape[0]:,} users and {edge_count:,} edges")
    embedded_seconds = time_embedded_backend(reply_counts)
    networkx_seconds = sum(seconds_by_stage[stage] for stage in NETWORKX_STAGES)

    print_speedup(
        "Dump to recommendations", subatlas_seconds, baseline_seconds, PIPELINE_TARGET_SPEEDUP
    )
    print_speedup(
        "The four graph algorithms", embedded_seconds, networkx_seconds, GRAPH_TARGET_SPEEDUP
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", nargs="?", default="2m", help=INPUT_HELP)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="build in this empty data directory, and keep it"
    )
    arguments = parser.parse_args()
    if arguments.keep and any(arguments.keep.glob("*")):
        parser.error(
            f"--keep {arguments.keep} is not empty, so ingest might skip the dump. "
            "Pass a new or empty directory."
        )
    with TemporaryDirectory() as scratch_name:
        scratch_directory = Path(scratch_name)
        dump_path = resolve_input(arguments.dump, scratch_directory)
        run_benchmark(dump_path, arguments.keep or scratch_directory / "data", scratch_directory)


if __name__ == "__main__":
    main()
