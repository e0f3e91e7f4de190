"""Ingesting a data frame: it is saved as Parquet, and then read like any other table."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pandas.api.types import infer_dtype

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.files import create_scratch_directory, make_data_directory
from subatlas_loaders.readers.source import InputFile
from subatlas_loaders.store.parts import IngestOptions, StagingResults, stage_part

FRAME_SOURCE_NAME = "data frame"


@contextmanager
def save_frame(frame: Any, data_directory: Path) -> Iterator[Path]:
    """Yield a temporary Parquet file of `frame`: a pandas frame, or any that Arrow can read."""
    if hasattr(frame, "reset_index"):
        frame = _normalize_pandas_frame(frame)
    try:
        table = pa.table(frame)
    except (ValueError, TypeError) as error:
        raise InvalidInputError(f"The {FRAME_SOURCE_NAME} cannot be read: {error}") from None
    make_data_directory(data_directory)
    with create_scratch_directory(data_directory) as temporary_directory:
        path = temporary_directory / FRAME_SOURCE_NAME
        pq.write_table(table, path, compression="lz4")
        yield path


def stage_frame(
    paths: Iterable[InputFile], staging_directory: Path, options: IngestOptions
) -> StagingResults:
    """Stage the file from `save_frame`. This `IngestExecutor` records no temporary path."""
    for path in paths:
        result = stage_part(path, FRAME_SOURCE_NAME, staging_directory, options)
        yield Path(FRAME_SOURCE_NAME), result


def _normalize_pandas_frame(frame: Any) -> Any:
    """Return `frame` with named index levels as columns, and mixed-type columns as text."""
    # A named index level is data, such as the keys after `groupby`.
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    # Reddit's `edited`, for example, is false or a time. As text, it is parsed as in a CSV file.
    mixed_columns = [
        name for name, values in frame.items() if infer_dtype(values).startswith("mixed")
    ]
    return frame.astype(dict.fromkeys(mixed_columns, "string"))
