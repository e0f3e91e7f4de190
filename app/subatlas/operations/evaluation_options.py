"""The option models of `evaluate`, from which the CLI and the Python API take their options."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator

from subatlas.choices import MAX_K, MethodName, ModelName
from subatlas.operations.options import NameListField, ReadRequest, format_flag, is_dataframe
from subatlas.query.requests import BaseRequest, Metavar, UtcDatetime

BUILT_IN_NAMES = frozenset((*get_args(ModelName), *get_args(MethodName)))


def _split_commas(values: object) -> list[object]:
    """Return `values`, one value or several, as a list in which strings are split at commas."""
    items = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return [
        part
        for item in items
        for part in (map(str.strip, item.split(",")) if isinstance(item, str) else [item])
    ]


def _label_sources(sources: Any, info: ValidationInfo) -> list[tuple[str, Any]]:
    """Return (label, `Path` or data frame) for `sources`: one of those, a list, or a mapping.

    The label is the mapping's key, the file's name, or for a frame the name of the option. Files
    of the same name are labelled by their paths.
    """
    if isinstance(sources, Mapping):
        labels = list(map(str, sources))
        items = list(sources.values())
    else:
        items = list(sources) if isinstance(sources, list | tuple) else [sources]
        labels = []
    for item in items:
        if not (is_dataframe(item) or isinstance(item, str | os.PathLike)):
            raise ValueError(f"takes a file or a data frame, not {type(item).__name__}")
    items = [item if is_dataframe(item) else Path(item).expanduser() for item in items]
    if not labels:
        names = [item.name if isinstance(item, Path) else str(info.field_name) for item in items]
        for name, item in zip(names, items, strict=True):
            is_ambiguous = names.count(name) > 1 or name in BUILT_IN_NAMES
            labels.append(str(item.absolute()) if is_ambiguous and isinstance(item, Path) else name)
    for label in labels:
        if labels.count(label) > 1 or label in BUILT_IN_NAMES:
            raise ValueError(f"two models are named {label}. Give each one a different name")
    return list(zip(labels, items, strict=True))


def _select_names(names: Sequence[Any], all_names: Sequence[Any]) -> list[Any]:
    """Return the unique `names` other than "none", or `all_names` if `names` is empty."""
    return [name for name in dict.fromkeys(names or all_names) if name != "none"]


SourcesField = Annotated[
    tuple[tuple[str, Any], ...], BeforeValidator(_label_sources), Metavar("FILE")
]
CutoffsField = Annotated[
    tuple[Annotated[int, Field(ge=1, le=MAX_K)], ...], BeforeValidator(_split_commas), Metavar("K")
]
OutputPath = Annotated[Path, AfterValidator(Path.expanduser)]


class TrainTestSplitRequest(BaseRequest, frozen=True):
    """The options that define the training data and the test data of an evaluation."""

    split_at: UtcDatetime | None = Field(
        None, description="Train on records before this date, and test on the rest."
    )
    until: UtcDatetime | None = Field(None, description="Test only on records before this date.")
    test: Annotated[Path | None, Metavar("PATH")] = Field(
        None, description="Train on the whole store, and test on the records at this path."
    )
    without_users: NameListField = Field(
        None, description="Exclude these users. Must equal the list that was passed to `build`."
    )


class EvaluateRequest(ReadRequest, TrainTestSplitRequest, frozen=True):
    """The options of `evaluate recommendations`. Those of `ReadRequest` apply to `test`."""

    model: Annotated[
        tuple[Literal[ModelName, "none"], ...], BeforeValidator(_split_commas), Metavar("NAME")
    ] = Field(
        (),
        description=f"Train and score only this model: {', '.join(get_args(ModelName))} or none.",
    )
    predictions: SourcesField = Field(
        (), description="Also score this table of user, subreddit, and rank or score."
    )
    cutoff: CutoffsField = Field(
        (),
        description="Compute nDCG, recall and precision at this rank. The first is the main one.",
    )
    write_split: Annotated[OutputPath | None, Metavar("DIR")] = Field(
        None,
        description="Write train.csv and test.csv to this new directory. Alone, it runs no model.",
    )
    per_user: Annotated[OutputPath | None, Metavar("FILE")] = Field(
        None, description="Write each user's metrics to this .csv or .parquet file."
    )

    @property
    def selected_models(self) -> list[ModelName]:
        """The built-in models to train: by default all, but none if only a split is requested."""
        if self.write_split and not (self.model or self.predictions or self.per_user):
            return []
        return _select_names(self.model, get_args(ModelName))

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        """Require something to score or write, and outputs that replace no input."""
        if not (self.selected_models or self.predictions) and (
            self.per_user or not self.write_split
        ):
            raise ValueError("--model none leaves nothing to score. Add --predictions FILE.")
        if self.write_split and self.write_split.is_file():
            raise ValueError(f"--write-split takes a directory, and {self.write_split} is a file.")
        input_paths = [source for _, source in self.predictions if isinstance(source, Path)]
        for path in filter(None, [*input_paths, self.test]):
            if self.per_user and path.expanduser().resolve() == self.per_user.resolve():
                raise ValueError(f"--per-user would overwrite the input {path}. Name another path.")
        return self

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        """Require exactly one of `split_at` and `test`, each with only its own options."""
        if bool(self.split_at) == bool(self.test) or (self.test and self.until):
            raise ValueError("Pass either --split-at DATE [--until DATE], or --test PATH.")
        if self.split_at and self.until and self.split_at >= self.until:
            raise ValueError(f"--until must come after --split-at {self.split_at:%Y-%m-%d}.")
        for field_name, field in ReadRequest.model_fields.items():
            if not self.test and getattr(self, field_name) != field.default:
                raise ValueError(f"{format_flag(field_name)} applies only to a --test file.")
        return self


class EvaluateAnalogiesRequest(BaseRequest, frozen=True):
    """The options of `evaluate analogies`."""

    method: Annotated[
        tuple[Literal[MethodName, "none"], ...], BeforeValidator(_split_commas), Metavar("NAME")
    ] = Field((), description=f"Score only this method: {', '.join(get_args(MethodName))} or none.")
    vectors: SourcesField = Field(
        (), description="Also score these vectors: word2vec, GloVe text, or a table."
    )
    cutoff: CutoffsField = Field(
        (), description="Count the answers up to this rank, as well as up to 1 and 5."
    )

    @property
    def selected_methods(self) -> list[MethodName]:
        """The built-in methods to score: by default all."""
        return _select_names(self.method, get_args(MethodName))

    @model_validator(mode="after")
    def _check_has_method(self) -> Self:
        if not (self.selected_methods or self.vectors):
            raise ValueError("--method none leaves nothing to score. Add --vectors FILE.")
        return self
