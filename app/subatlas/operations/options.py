"""The option models of `ingest`, `build`, `update` and `run`.

The CLI generates an option from each field, with the field's description as its help text. The
Python API validates its keyword arguments with the same models.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from subatlas.choices import STEP_NAMES, BackendName, PostKind
from subatlas.errors import BadQuestion
from subatlas.query.requests import BaseRequest, Metavar, UtcDatetime, coerce_to_list


def is_dataframe(value: object) -> bool:
    """Return True if `value` has the interface of a data frame. Does not import pandas."""
    return hasattr(value, "columns")


def get_name_column(frame: Any) -> list[str]:
    """Return the `user` or `subreddit` column of `frame` as strings.

    Raises `BadQuestion` unless `frame` has exactly one of the two columns.
    """
    name_columns = {"user", "subreddit"}.intersection(frame.columns)
    if len(name_columns) != 1:
        raise BadQuestion(
            "A data frame of names must have exactly one of the columns `user` and `subreddit`."
        )
    return list(map(str, frame[name_columns.pop()]))


def _parse_name_list(names: Any) -> frozenset[str] | None:
    """Convert `names` to a set of lower-case user or subreddit names.

    `names` is a file path, a comma-separated string, an iterable of names, or a data frame with
    a `user` or `subreddit` column. None is returned unchanged.
    """
    from subatlas_loaders.common.name_lists import parse_names, read_names

    if names is None:
        return None
    if isinstance(names, str | os.PathLike):
        return read_names(os.fspath(names))
    if is_dataframe(names):
        names = get_name_column(names)
    if not isinstance(names, Iterable):
        raise ValueError(f"must be a file, a string or a list of names, not {names!r}")
    return parse_names(map(str, names), "the list")


def _normalize_column_mapping(columns: Any) -> object:
    """Convert `columns`, a mapping or one or more strings, to a list of FIELD=NAME strings."""
    if isinstance(columns, Mapping):
        return [f"{field}={column_name}" for field, column_name in columns.items()]
    return coerce_to_list(columns)


def _check_encoding(encoding: str | None) -> str | None:
    """Return `encoding`. Raises `ValueError` if Python has no text codec of that name."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(
            f"must be an encoding such as cp1252 or utf-16, not {encoding!r}"
        ) from None
    return encoding


def format_flag(field_name: str) -> str:
    """Return the command-line flag for `field_name`, such as `--min-comments`."""
    return f"--{field_name.replace('_', '-')}"


NameListField = Annotated[frozenset[str] | None, BeforeValidator(_parse_name_list), Metavar("LIST")]
StringListField = Annotated[tuple[str, ...], BeforeValidator(coerce_to_list)]
ColumnMappingField = Annotated[
    tuple[str, ...], BeforeValidator(_normalize_column_mapping), Metavar("FIELD=NAME")
]
SchedulerAddressField = Annotated[str | None, Metavar("ADDRESS")]


class FilterRequest(BaseRequest, frozen=True):
    """The record filters that both `ingest` and `build` accept."""

    subreddits: NameListField = Field(
        None, description="Keep only these subreddits: a file, or comma-separated names."
    )
    since: UtcDatetime | None = Field(
        None, description="Keep only records on or after this date (UTC)."
    )
    until: UtcDatetime | None = Field(None, description="Keep only records before this date (UTC).")
    sample: Annotated[float | None, Metavar("SHARE")] = Field(
        None,
        description="Keep this fraction of users, such as 0.1. Every file keeps the same users.",
    )

    @model_validator(mode="after")
    def _check_filters(self) -> Self:
        """Reject an empty period, a sample outside (0, 1], and an empty name list."""
        if self.since and self.until and self.since >= self.until:
            raise ValueError(f"--until must come after --since {self.since:%Y-%m-%d}.")
        if self.sample is not None and not 0 < self.sample <= 1:
            raise ValueError(
                f"--sample must be a fraction above 0 and up to 1, such as 0.1, not {self.sample}."
            )
        # Only the subclass `IngestRequest` has `users`.
        for field_name in ("subreddits", "users"):
            if getattr(self, field_name, None) == frozenset():
                raise ValueError(f"--{field_name} contains no names. Add one, or omit the option.")
        return self


class ReadRequest(BaseRequest, frozen=True):
    """The options for input files whose format cannot be detected unambiguously."""

    column: ColumnMappingField = Field(
        (), description="Read FIELD from this column or JSON key: a name, or a 1-based position."
    )
    ignore_column: StringListField = Field((), description="Ignore this column or JSON key.")
    encoding: Annotated[str | None, AfterValidator(_check_encoding), Metavar("NAME")] = Field(
        None, description="The encoding of text files, such as cp1252.  [default: UTF-8]"
    )
    date_format: Annotated[str | None, Metavar("FORMAT")] = Field(
        None, description="The strptime format of dates, such as %d/%m/%Y."
    )
    default_subreddit: Annotated[str | None, Metavar("NAME")] = Field(
        None, description="The subreddit to assign to records that have none."
    )
    add_overlapping: bool = Field(
        False, description="Ingest a table without ids even if it shares rows with stored data."
    )


class IngestRequest(ReadRequest, FilterRequest, frozen=True):
    """The options of `ingest`."""

    users: NameListField = Field(
        None, description="Keep only these users' records: a file, or comma-separated names."
    )
    no_text: bool = Field(False, description="Do not store comment text.")
    cluster: SchedulerAddressField = Field(
        None, description="Read the files on the workers of this Dask scheduler."
    )


class UpdateRequest(ReadRequest, frozen=True):
    """The options of `update`."""

    without_users: NameListField = Field(
        None, description="Exclude these users. Must equal the list that was passed to `build`."
    )


class BuildRequest(FilterRequest, frozen=True):
    """The options of `build`."""

    overlaps: Annotated[Path | None, Metavar("FILE")] = Field(
        None,
        description="Build from this table of shared-user counts (a, b, count), not the store.",
    )
    sizes: Annotated[Path | None, Metavar("FILE")] = Field(
        None, description="With --overlaps: a table of user counts (subreddit, size)."
    )
    without_users: NameListField = Field(
        None, description="Exclude these users: a file, or comma-separated names."
    )
    min_comments: int = Field(
        0,
        ge=0,
        le=2**31,
        description="Keep only users with at least this many comments after the other filters.",
    )
    kind: PostKind | None = Field(None, description="Keep only this type of record.")
    skip: StringListField = Field((), description=f"Skip this build step: {', '.join(STEP_NAMES)}.")
    only: StringListField = Field((), description="Run only this build step and its dependencies.")
    graph: BackendName | None = Field(None, description="The graph back end.  [default: embedded]")
    cluster: SchedulerAddressField = Field(
        None, description="Aggregate the store on the workers of this Dask scheduler."
    )
    out: Annotated[Path | None, Metavar("DIR")] = Field(
        None, description="Write the snapshot to this directory, and do not publish it."
    )

    @model_validator(mode="after")
    def _check_overlap_options(self) -> Self:
        """Require `overlaps` and `sizes` together, and without options for stored records."""
        if (self.overlaps is None) != (self.sizes is None):
            raise ValueError("--overlaps and --sizes must be passed together.")
        if self.overlaps is None:
            return self
        record_fields = (
            *FilterRequest.model_fields,
            "without_users",
            "min_comments",
            "kind",
            "cluster",
        )
        for field_name in record_fields:
            if getattr(self, field_name) != BuildRequest.model_fields[field_name].default:
                raise ValueError(
                    f"{format_flag(field_name)} applies to stored records, "
                    "and --overlaps reads none. Remove one of the two options."
                )
        return self

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        """Reject `min_comments` if `kind` drops every comment."""
        if self.kind == "submissions" and self.min_comments:
            raise ValueError("--kind submissions keeps no comments. Remove --min-comments.")
        return self

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        """Reject an unknown step name, and a step that is in both `skip` and `only`."""
        for flag, step_names in {"--skip": self.skip, "--only": self.only}.items():
            if unknown_steps := set(step_names) - set(STEP_NAMES):
                raise ValueError(
                    f"{flag} must be one of {', '.join(STEP_NAMES)}; not {unknown_steps.pop()}."
                )
        if conflicting_steps := set(self.skip) & set(self.only):
            raise ValueError(
                f"{conflicting_steps.pop()} is in both --skip and --only. Remove it from one."
            )
        return self


class RunRequest(IngestRequest, BuildRequest, frozen=True):
    """The options of `run`: those of `ingest` and of `build`."""

    cluster: SchedulerAddressField = Field(
        None, description="Read and aggregate on the workers of this Dask scheduler."
    )
