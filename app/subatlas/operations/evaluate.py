"""The `evaluate` operations: score recommenders on held-out activity, and vectors on analogies."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from subatlas.errors import Unsupported
from subatlas.operations.evaluation_options import EvaluateAnalogiesRequest, EvaluateRequest
from subatlas.operations.ingest import parse_read_options

if TYPE_CHECKING:
    from subatlas.query.atlas import Atlas
    from subatlas.settings import Settings
    from subatlas.studies.evaluation.analogies import AnalogyEvaluation
    from subatlas.studies.evaluation.splits import TrainedSplit
    from subatlas_loaders.store.record_filter import RecordFilter


def run_evaluation(settings: "Settings", request: EvaluateRequest) -> Mapping[str, Any]:
    """Train and score the recommenders of `request` under the current snapshot's filters.

    Returns the result that `--json` prints: a `RecommendationEvaluation`, or only its `split`,
    `users`, `models` and `simulated` if no model is scored. A result for the default models and
    cutoffs is saved in the data directory for `report`.
    """
    from subatlas.export.evaluation_tables import write_split, write_user_metrics
    from subatlas.studies.evaluation.metrics import Cutoffs
    from subatlas.studies.evaluation.prediction_reader import read_predictions
    from subatlas.studies.evaluation.recommendations import evaluate_models
    from subatlas.studies.evaluation.record_selection import (
        load_current_manifest,
        restore_build_options,
    )
    from subatlas.studies.evaluation.saved_results import get_store_cache_key, save_result
    from subatlas_loaders.store.manifest import Store

    manifest = load_current_manifest(settings)
    settings, record_filter = restore_build_options(
        settings, manifest, request.without_users or frozenset()
    )
    # Training can take long, so invalid files are reported before it.
    _check_outputs(request, settings.data)
    predictions = {label: read_predictions(source, label) for label, source in request.predictions}
    with _open_split(settings, request, record_filter) as split:
        if request.write_split:
            write_split(split, request.write_split, settings.data)
        if not (request.selected_models or predictions):
            return {
                "split": split.description,
                "users": len(split.truth.users),
                "models": {},
                "simulated": split.atlas.snapshot.manifest.simulated,
            }
        cutoffs = Cutoffs.from_option(request.cutoff)
        result, user_metrics = evaluate_models(
            split, request.selected_models, predictions, cutoffs, settings.seed
        )
        if not user_metrics:
            raise Unsupported(" ".join(result["unavailable"].values()))
        if request.per_user:
            write_user_metrics(split, user_metrics, request.per_user, settings.data)
    if not (request.model or request.predictions or request.cutoff):
        part_ids = [part.id for part in Store(settings.data).parts]
        cache_key = get_store_cache_key(part_ids, manifest)
        save_result(settings.data, "recommendations", result, cache_key)
    return result


def run_analogy_evaluation(
    atlas: "Atlas", cases_path: Path, request: EvaluateAnalogiesRequest
) -> "AnalogyEvaluation":
    """Score the methods and vectors of `request` on the cases in `cases_path`.

    A result for the default options is saved in the data directory for `report`.
    """
    from subatlas.studies.evaluation.analogies import evaluate_analogies, evaluate_analogy_file
    from subatlas.studies.evaluation.analogy_cases import read_analogy_cases
    from subatlas.studies.evaluation.vector_reader import read_vectors

    if not (request.method or request.vectors or request.cutoff):
        return evaluate_analogy_file(atlas, cases_path)
    cases = read_analogy_cases(cases_path)
    vectors = {label: read_vectors(source, label) for label, source in request.vectors}
    return evaluate_analogies(atlas, cases, request.selected_methods, vectors, request.cutoff)


def _check_outputs(request: EvaluateRequest, data_directory: Path) -> None:
    """Raise `SubatlasError` if an output path of `request` cannot be written."""
    from subatlas.export.table_formats import select_table_writer
    from subatlas_loaders.outputs import check_output_path

    for output_path in filter(None, (request.write_split, request.per_user)):
        check_output_path(output_path, data_directory)
    if request.per_user:
        select_table_writer(request.per_user)


def _open_split(
    settings: "Settings", request: EvaluateRequest, record_filter: "RecordFilter"
) -> AbstractContextManager["TrainedSplit"]:
    from subatlas.studies.evaluation.splits import open_file_split, open_temporal_split

    models = request.selected_models
    if request.split_at:
        return open_temporal_split(settings, request.split_at, request.until, models, record_filter)
    # `EvaluateRequest` guarantees that exactly one of `split_at` and `test` is set.
    test_path = cast(Path, request.test).expanduser()
    return open_file_split(settings, test_path, models, record_filter, parse_read_options(request))
