"""The top-level functions `subatlas.ingest`, `build`, `update`, `evaluate` and `bots`.

Each one validates its keywords with the option model of the command of the same name, and calls
the same operation. The keywords are written out so that `help()` and completion show them, and
`tests/operations/test_signatures.py` compares them with the models. Heavy libraries are imported
on first use.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from subatlas.choices import BackendName, PostKind
from subatlas.errors import BadQuestion
from subatlas.operations.build import run_build
from subatlas.operations.evaluate import run_analogy_evaluation, run_evaluation
from subatlas.operations.evaluation_options import EvaluateAnalogiesRequest, EvaluateRequest
from subatlas.operations.ingest import check_ingest_report, run_ingest
from subatlas.operations.options import (
    BuildRequest,
    IngestRequest,
    UpdateRequest,
    get_name_column,
    is_dataframe,
)
from subatlas.operations.update import run_update
from subatlas.python import local
from subatlas.python.frames import build_bots_frame
from subatlas_loaders.common.progress import configure_progress_logging
from subatlas_loaders.common.urls import is_url

if TYPE_CHECKING:
    import pandas as pd

    from subatlas.settings import Settings
    from subatlas_loaders.store.ingest import IngestExecutor, IngestReport

PathArgument: TypeAlias = str | PathLike[str]
DateArgument: TypeAlias = str | date
ColumnMappingArgument: TypeAlias = Mapping[str, str | int] | str | Iterable[str]
InputsArgument: TypeAlias = "PathArgument | Iterable[PathArgument] | pd.DataFrame"
NameListArgument: TypeAlias = "PathArgument | Iterable[str] | pd.DataFrame"
TableArgument: TypeAlias = "PathArgument | pd.DataFrame"
TablesArgument: TypeAlias = "TableArgument | list[TableArgument] | Mapping[str, TableArgument]"


def ingest(
    paths: InputsArgument,
    data: PathArgument | None = None,
    *,
    subreddits: "NameListArgument | None" = None,
    users: "NameListArgument | None" = None,
    since: DateArgument | None = None,
    until: DateArgument | None = None,
    sample: float | None = None,
    no_text: bool | None = None,
    cluster: str | None = None,
    column: ColumnMappingArgument | None = None,
    ignore_column: str | Iterable[str] | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    default_subreddit: str | None = None,
    add_overlapping: bool | None = None,
    progress: bool = True,
    **settings: Any,
) -> "IngestReport":
    """Read files, directories, URLs or a pandas data frame into the store.

    An option that is None takes its default. A name list is a file path, a comma-separated
    string, an iterable of names, or a data frame with a `user` or `subreddit` column.

    Args:
        paths: One path or URL, an iterable of them, or one data frame.
        data: The data directory. Defaults to the `data` setting.
        subreddits: Keep only the subreddits in this name list.
        users: Keep only the records of the users in this name list.
        since: Keep only records on or after this date (UTC).
        until: Keep only records before this date (UTC).
        sample: Keep this fraction of users, in (0, 1]. Every file keeps the same users.
        no_text: If True, do not store comment text.
        cluster: The address of a Dask scheduler whose workers read the files.
        column: The column or JSON key to read each field from, by name or 1-based position:
            `{"author": "user_id"}` or `"author=user_id"`.
        ignore_column: Columns or JSON keys to ignore.
        encoding: The encoding of text files, such as "cp1252". Defaults to UTF-8.
        date_format: The strptime format of dates, such as "%d/%m/%Y".
        default_subreddit: The subreddit to assign to records that have none.
        add_overlapping: If True, ingest a table without ids even if it shares rows with
            stored data.
        progress: Whether to print progress to standard error.
        **settings: Overrides of any setting, such as `seed=1`.

    Returns:
        The counts `records`, `kept`, `rejected`, `skipped` (by reason) and `unparsed` (by field).

    Raises:
        BadQuestion: An option is unknown or invalid.
        SubatlasError: A file could not be read. The other files are stored first.
    """
    loaded_settings, options = _split_keywords(
        data,
        subreddits=subreddits,
        users=users,
        since=since,
        until=until,
        sample=sample,
        no_text=no_text,
        cluster=cluster,
        column=column,
        ignore_column=ignore_column,
        encoding=encoding,
        date_format=date_format,
        default_subreddit=default_subreddit,
        add_overlapping=add_overlapping,
        **settings,
    )
    request = IngestRequest.from_parameters(**options)
    with (
        configure_progress_logging(progress),
        _prepare_inputs(paths, loaded_settings) as (files, executor),
    ):
        report = run_ingest(files, loaded_settings, request, executor)
        check_ingest_report(report)
    return report


def build(
    data: PathArgument | None = None,
    *,
    subreddits: "NameListArgument | None" = None,
    without_users: "NameListArgument | None" = None,
    since: DateArgument | None = None,
    until: DateArgument | None = None,
    sample: float | None = None,
    min_comments: int | None = None,
    kind: PostKind | None = None,
    skip: str | Iterable[str] | None = None,
    only: str | Iterable[str] | None = None,
    graph: BackendName | None = None,
    cluster: str | None = None,
    overlaps: PathArgument | None = None,
    sizes: PathArgument | None = None,
    out: PathArgument | None = None,
    progress: bool = True,
    **settings: Any,
) -> local.Local:
    """Train a snapshot from the store, publish it, and open it.

    An option that is None takes its default. A name list is a file path, a comma-separated
    string, an iterable of names, or a data frame with a `user` or `subreddit` column.

    Args:
        data: The data directory. Defaults to the `data` setting.
        subreddits: Keep only the subreddits in this name list.
        without_users: Exclude the users in this name list, such as the result of `bots`.
        since: Keep only records on or after this date (UTC).
        until: Keep only records before this date (UTC).
        sample: Keep this fraction of users, in (0, 1].
        min_comments: Keep only users with at least this many comments after the other filters.
        kind: Keep only "comments" or only "submissions".
        skip: Build steps to skip. `subatlas.choices.STEP_NAMES` lists them.
        only: Run only these build steps and their dependencies.
        graph: The graph back end, "embedded" or "tigergraph". Defaults to the `graph` setting.
        cluster: The address of a Dask scheduler whose workers aggregate the store.
        overlaps: Build from this table of shared-user counts (a, b, count), not the store.
        sizes: The table of user counts (subreddit, size) that `overlaps` requires.
        out: Write the snapshot to this directory, and do not publish it.
        progress: Whether to print progress to standard error.
        **settings: Overrides of any setting, such as `extra_bots=["name"]`.

    Returns:
        The new snapshot, opened as by `subatlas.open`.

    Raises:
        BadQuestion: An option is unknown or invalid.
    """
    loaded_settings, options = _split_keywords(
        data,
        subreddits=subreddits,
        without_users=without_users,
        since=since,
        until=until,
        sample=sample,
        min_comments=min_comments,
        kind=kind,
        skip=skip,
        only=only,
        graph=graph,
        cluster=cluster,
        overlaps=overlaps,
        sizes=sizes,
        out=out,
        **settings,
    )
    with configure_progress_logging(progress):
        snapshot_directory = run_build(loaded_settings, BuildRequest.from_parameters(**options))
    return local.open_built_snapshot(snapshot_directory, loaded_settings, progress)


def update(
    paths: "InputsArgument | None" = None,
    data: PathArgument | None = None,
    *,
    without_users: "NameListArgument | None" = None,
    column: ColumnMappingArgument | None = None,
    ignore_column: str | Iterable[str] | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    default_subreddit: str | None = None,
    add_overlapping: bool | None = None,
    progress: bool = True,
    **settings: Any,
) -> local.Local:
    """Ingest `paths`, publish all stored activity without a full build, and open the result.

    An option that is None takes its default.

    Args:
        paths: New inputs, as for `ingest`. If None, publish only what is already stored.
        data: The data directory. Defaults to the `data` setting.
        without_users: Users to exclude. Must equal the list that was passed to `build`.
        column: The column or JSON key to read each field from, by name or 1-based position:
            `{"author": "user_id"}` or `"author=user_id"`.
        ignore_column: Columns or JSON keys to ignore.
        encoding: The encoding of text files, such as "cp1252". Defaults to UTF-8.
        date_format: The strptime format of dates, such as "%d/%m/%Y".
        default_subreddit: The subreddit to assign to records that have none.
        add_overlapping: If True, ingest a table without ids even if it shares rows with
            stored data.
        progress: Whether to print progress to standard error.
        **settings: Overrides of any setting, such as `memory="4GB"`.

    Returns:
        The current snapshot after the update, opened as by `subatlas.open`.

    Raises:
        BadQuestion: An option is unknown or invalid.
        SubatlasError: A file could not be read. The other files are published first.
    """
    from subatlas.snapshot.repository import SnapshotRepository

    loaded_settings, options = _split_keywords(
        data,
        without_users=without_users,
        column=column,
        ignore_column=ignore_column,
        encoding=encoding,
        date_format=date_format,
        default_subreddit=default_subreddit,
        add_overlapping=add_overlapping,
        **settings,
    )
    inputs = () if paths is None else paths
    with (
        configure_progress_logging(progress),
        _prepare_inputs(inputs, loaded_settings) as (files, executor),
    ):
        run_update(files, loaded_settings, UpdateRequest.from_parameters(**options), executor)
    snapshot_directory = SnapshotRepository(loaded_settings.data).get_current()
    return local.open_built_snapshot(snapshot_directory, loaded_settings, progress)


def evaluate(
    data: PathArgument | None = None,
    *,
    split_at: DateArgument | None = None,
    until: DateArgument | None = None,
    test: PathArgument | None = None,
    analogies: PathArgument | None = None,
    model: str | Iterable[str] | None = None,
    predictions: "TablesArgument | None" = None,
    method: str | Iterable[str] | None = None,
    vectors: "TablesArgument | None" = None,
    cutoff: int | Iterable[int] | None = None,
    write_split: PathArgument | None = None,
    per_user: PathArgument | None = None,
    without_users: "NameListArgument | None" = None,
    column: ColumnMappingArgument | None = None,
    ignore_column: str | Iterable[str] | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    default_subreddit: str | None = None,
    add_overlapping: bool | None = None,
    progress: bool = True,
    **settings: Any,
) -> "pd.DataFrame":
    """Score recommenders on held-out activity, or embedding methods on analogies.

    Pass exactly one of `split_at`, `test` and `analogies`. An option that is None takes its
    default.

    Args:
        data: The data directory. Defaults to the `data` setting.
        split_at: Train on records before this date, and test on the rest.
        until: With `split_at`, test only on records before this date.
        test: Train on the whole store, and test on the records at this path.
        analogies: A CSV file with rows A,+,B,ANSWER or A,-,B,+,C,ANSWER. It can be combined
            with settings, `method`, `vectors` and `cutoff`, but with no other option.
        model: The recommenders to train and score, or "none". Defaults to all.
        predictions: Your own model's output, with the columns `user`, `subreddit`, and `rank` or
            `score`: a file or a data frame, a list of files, or a mapping from names to either.
        method: With `analogies`, the embedding methods to score, or "none". Defaults to all.
        vectors: With `analogies`, your own vectors: a word2vec, GloVe or table file, or a data
            frame with a row for each subreddit. A list or a mapping is as for `predictions`.
        cutoff: The ranks at which to compute the metrics, such as `[20, 50]`.
        write_split: A new directory for `train.csv` and `test.csv`. Without `model`,
            `predictions` or `per_user`, no model is run and the result has no rows.
        per_user: A .csv or .parquet file for the metrics of each model and user.
        without_users: Users to exclude. Must equal the list that was passed to `build`.
        column: The column or JSON key of `test` to read each field from, as for `ingest`.
        ignore_column: Columns or JSON keys of `test` to ignore.
        encoding: The encoding of `test`, such as "cp1252". Defaults to UTF-8.
        date_format: The strptime format of the dates in `test`, such as "%d/%m/%Y".
        default_subreddit: The subreddit to assign to records of `test` that have none.
        add_overlapping: As for `ingest`, applied to `test`.
        progress: Whether to print progress to standard error.
        **settings: Overrides of any setting, such as `memory="4GB"`.

    Returns:
        A row of metrics for each recommender. With `analogies`, a row for each method, with
        columns such as `sum_top1` and `tuned_top1` for the two analogy rules. The frame's
        `attrs` hold the complete result.

    Raises:
        BadQuestion: An option is unknown or invalid, or the options conflict.
    """
    import pandas as pd

    from subatlas.studies.evaluation.analogies import flatten_scores

    loaded_settings, options = _split_keywords(
        data,
        split_at=split_at,
        until=until,
        test=test,
        model=model,
        predictions=predictions,
        method=method,
        vectors=vectors,
        cutoff=cutoff,
        write_split=write_split,
        per_user=per_user,
        without_users=without_users,
        column=column,
        ignore_column=ignore_column,
        encoding=encoding,
        date_format=date_format,
        default_subreddit=default_subreddit,
        add_overlapping=add_overlapping,
        **settings,
    )
    for name in options:
        if analogies and name not in EvaluateAnalogiesRequest.model_fields:
            raise BadQuestion(f"`analogies` cannot be combined with `{name}`.")
        if not analogies and name in ("method", "vectors"):
            raise BadQuestion(f"`{name}` applies only with `analogies`.")
    result: Mapping[str, Any]
    scores: dict[Any, Any]
    with configure_progress_logging(progress):
        if analogies:
            request = EvaluateAnalogiesRequest.from_parameters(**options)
            atlas = local.open(loaded_settings.data).atlas
            cases_path = Path(analogies).expanduser()
            result = evaluation = run_analogy_evaluation(atlas, cases_path, request)
            scores = flatten_scores(evaluation)
        else:
            result = run_evaluation(loaded_settings, EvaluateRequest.from_parameters(**options))
            scores = result["models"]
    frame = pd.DataFrame.from_dict(scores, orient="index")
    frame.attrs.update(result.items())
    return frame


def bots(
    data: PathArgument | None = None, *, progress: bool = True, **settings: Any
) -> "pd.DataFrame":
    """List the accounts in the store that look automated. No snapshot is required.

    Args:
        data: The data directory. Defaults to the `data` setting.
        progress: Whether to print progress to standard error.
        **settings: Overrides of any setting, such as `extra_bots=["name"]`.

    Returns:
        A row for each suspected bot, with the columns `user`, `posts`, `subreddits`, `per_day`,
        `repeated` and `reasons`. `build` accepts the frame as `without_users`.

    Raises:
        BadQuestion: A keyword is not a setting.
    """
    from subatlas.studies.bots import find_bots

    loaded_settings, options = _split_keywords(data, **settings)
    if options:
        raise BadQuestion(f"`bots` accepts only settings, and `{next(iter(options))}` is not one.")
    with configure_progress_logging(progress):
        return build_bots_frame(find_bots(loaded_settings))


def _split_keywords(
    data_directory: PathArgument | None, /, **keywords: Any
) -> tuple["Settings", dict[str, Any]]:
    """Return the settings with the overrides in `keywords`, and the remaining keywords.

    Keywords that are None are dropped. An unknown keyword is among the remaining ones, so that
    the option model rejects it and suggests the closest option name.
    """
    from subatlas.settings import Settings, load_settings

    overrides = {}
    options = {}
    for name, value in keywords.items():
        if name in Settings.model_fields:
            overrides[name] = value
        elif value is not None:
            options[name] = value
    for name in ("bots", "extra_bots"):
        # Iterating over a data frame would yield its column names.
        if is_dataframe(overrides.get(name)):
            overrides[name] = get_name_column(overrides[name])
    data_path = data_directory and local.parse_path(data_directory, "data")
    return load_settings(data=data_path, **overrides), options


@contextmanager
def _prepare_inputs(
    inputs: InputsArgument, settings: "Settings"
) -> Iterator[tuple[list[Path | str], "IngestExecutor | None"]]:
    """Yield the paths and URLs in `inputs`, and their ingest executor (None for the default).

    A data frame is written to a temporary Parquet file, which is deleted on exit.
    """
    if is_dataframe(inputs):
        from subatlas_loaders.store.frames import save_frame, stage_frame

        with save_frame(inputs, settings.data) as parquet_path:
            yield [parquet_path], stage_frame
        return
    sources: list[object] = [inputs]
    if isinstance(inputs, Iterable) and not isinstance(inputs, str):
        sources = list(inputs)
    if any(map(is_dataframe, sources)):
        raise BadQuestion(
            "`paths` accepts one data frame, not a list. Join the frames with `pandas.concat`."
        )
    paths: list[Path | str] = [
        str(source) if is_url(str(source)) else local.parse_path(source, "paths")
        for source in sources
    ]
    yield paths, None
