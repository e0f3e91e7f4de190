"""How a section declares its arrays: a dtype, and what each axis indexes.

    @dataclass(frozen=True)
    class Norms(Section, name="knn"):
        norms: Annotated[Floats, Axes(USER)]
        neighbour_count: int

A field with `Axes` is an array, stored in `.npy` files. Any other field is metadata, stored as JSON
in the manifest. Field names are stored too, so renaming one needs a migration: see `format_2`.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, ClassVar, NamedTuple, Self, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import DTypeLike
from pydantic import BaseModel


class StoredModel(BaseModel, frozen=True, extra="forbid"):
    """A model that a snapshot stores as JSON.

    Unknown fields are an error, so that a renamed field cannot silently take its default.
    """

    def replace_fields(self, **changes: Any) -> Self:
        """Return a copy with `changes`. Unlike `model_copy`, this rejects an unknown field."""
        return self.model_validate(dict(self) | changes)


class Axis(StrEnum):
    """What the indices along one dimension of an array refer to."""

    USER = "user"
    SUBREDDIT = "subreddit"
    COMMENT = "comment"
    WORD = "word"


USER, SUBREDDIT, COMMENT, WORD = Axis
PERSONAL_AXES = {USER, COMMENT}


class ArrayLayout(StoredModel, frozen=True):
    """How an array is indexed. With it, `reindexing` adds and drops rows in any section."""

    axes: tuple[Axis | None, ...]
    """For each dimension, its axis, or None for one such as a vector's components."""
    value_axis: Axis | None = None
    """If set, the values are indices on this axis, or -1."""
    entries_of: str | None = None
    """If set, there is one value for each entry of this array of the section. That is a sparse
    matrix, or else a vector with the number of entries in each row."""
    is_sparse: bool = False
    is_partial: bool = False
    """True if the array covers only a prefix of its axes, such as the largest subreddits."""
    fill_value: int = 0
    """The value of a row that is added after the array was computed."""


class Axes:
    """The annotation that makes a section's field an array. See `ArrayLayout` for the parameters.

    `sparse` is the dtype of a `csr_array`, whose type annotation cannot hold one.
    """

    def __init__(
        self,
        *axes: Axis | None,
        value_axis: Axis | None = None,
        entries_of: str | None = None,
        sparse: DTypeLike | None = None,
        partial: bool = False,
        fill_value: int = 0,
    ) -> None:
        self.sparse_dtype = sparse
        self.layout = ArrayLayout(
            axes=axes,
            value_axis=value_axis,
            entries_of=entries_of,
            is_sparse=bool(sparse),
            is_partial=partial,
            fill_value=fill_value,
        )


@dataclass(frozen=True)
class ArrayField:
    """The declaration of one array of a section."""

    layout: ArrayLayout
    dtype: np.dtype[Any]


class SectionSchema(NamedTuple):
    """A section's fields, by name."""

    arrays: dict[str, ArrayField]
    metadata_types: dict[str, Any]


class Section:
    """The base of the frozen dataclasses that a snapshot stores.

    `name`, up to any dot, is the build step that produces the section.
    """

    name: ClassVar[str]

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name

    @classmethod
    def get_schema(cls) -> SectionSchema:
        """Return the array fields and the metadata fields. An array typed `| None` is optional."""
        schema = SectionSchema({}, {})
        for field, hint in get_type_hints(cls, include_extras=True).items():
            field_type, axes = get_args(hint)[:2] if get_origin(hint) is Annotated else (hint, None)
            if isinstance(axes, Axes):
                dtype = np.dtype(axes.sparse_dtype or _find_scalar_type(field_type))
                schema.arrays[field] = ArrayField(axes.layout, dtype)
            elif get_origin(hint) is not ClassVar:
                schema.metadata_types[field] = hint
        return schema


def _find_scalar_type(annotation: Any) -> Any:
    """Return the first NumPy scalar type nested in `annotation`, or None.

    >>> _find_scalar_type(np.typing.NDArray[np.int8] | None)
    <class 'numpy.int8'>
    """
    if isinstance(annotation, type) and issubclass(annotation, np.generic):
        return annotation
    return next(filter(None, map(_find_scalar_type, get_args(annotation))), None)
