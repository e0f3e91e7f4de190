"""Compiles the kernels in advance: `python -m subatlas.operations.precompile DIRECTORY`.

Numba compiles a kernel for the argument types of its calls, so this builds and queries simulated
data. A process loads the result if `SUBATLAS_KERNEL_DIRECTORY` names the directory, and subatlas is
installed at the same path.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np

from subatlas.choices import MAX_K, MethodName, ModelName
from subatlas.kernels import as_readonly
from subatlas.kernels.precompiled import get_compiler_environment, list_supported_targets
from subatlas.models.recommenders.hybrid.proxies import compute_max_cosines
from subatlas.operations.build import run_build
from subatlas.operations.ingest import run_ingest
from subatlas.operations.options import BuildRequest, IngestRequest
from subatlas.query import requests
from subatlas.query.atlas import Atlas
from subatlas.query.graph_requests import PathRequest
from subatlas.query.search_kernels import estimate_scores
from subatlas.settings import Settings
from subatlas.simulator import write_dump

COMMENT_COUNT = 30_000
"""Enough for every model, including the ranker, to be trained."""


def precompile_kernels(kernel_directory: Path) -> None:
    """Write the kernels to `kernel_directory`, for each portable target that this CPU supports."""
    # Numba reads its target once, so each needs a process of its own.
    script = "from subatlas.operations.precompile import call_kernels; call_kernels()"
    for target in list_supported_targets():
        environment = os.environ | get_compiler_environment(kernel_directory.absolute(), target)
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def call_kernels() -> None:
    """Call the kernels with the argument types of a build, and of private and public servers."""
    with TemporaryDirectory(prefix="subatlas-") as temporary_directory:
        settings = Settings.model_construct(data=Path(temporary_directory, "data"), text_encoder="")
        dump_path = Path(temporary_directory, "comments.zst")
        write_dump(dump_path, COMMENT_COUNT)
        run_ingest([dump_path], settings, IngestRequest(), simulated=True)
        snapshot_directory = run_build(settings, BuildRequest())
        _run_queries(Atlas(snapshot_directory, settings=settings))
        public_atlas = Atlas(snapshot_directory, settings=settings, public=True)
        public_atlas.snapshot.prepare_sections()
        _run_queries(public_atlas)
    _call_text_vector_kernels()


def _run_queries(atlas: Atlas) -> None:
    """Run each kind of query that calls a kernel."""
    names = atlas.snapshot.subreddits.get_names(slice(3))
    is_public = atlas.visibility.is_public
    for model in get_args(ModelName):
        if is_public and model != "hybrid":
            continue
        for options in ({}, {"k": MAX_K}, {"novelty": 1, "dislike": names[2:]}):
            queries: list[dict[str, object]] = [{"likes": names[:2]}, {}]
            if not is_public:
                queries.append({"user": atlas.snapshot.users.get_name(0)})
            batch = {"queries": [{**query, **options, "model": model} for query in queries]}
            atlas.recommend_batch(requests.BatchRequest.model_validate(batch))
    for method in ("svd",) if is_public else get_args(MethodName):
        atlas.solve_analogy(requests.AnalogyRequest(plus=tuple(names[:2]), method=method))
    atlas.find_path(PathRequest(source=f"r/{names[0]}", target=f"r/{names[1]}"))
    atlas.search_topic(requests.TopicRequest(q=f"{names[0]} news"))
    atlas.list_clusters(requests.ClustersRequest(resolution=2))


def _call_text_vector_kernels() -> None:
    """Call the kernels that need text vectors directly, since an encoder would be a download."""
    scores = np.ones(1, np.float32)
    estimate_scores(np.zeros((1, 1), np.uint64), np.zeros(1, np.uint64), 1, scores, scores)
    rows = np.zeros(1, np.int32)
    compute_max_cosines(as_readonly(np.ones((1, 1)), np.int8), rows, rows)


if __name__ == "__main__":
    (directory_argument,) = sys.argv[1:]
    precompile_kernels(Path(directory_argument))
