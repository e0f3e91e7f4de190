"""The axis of a snapshot, as the fixed scale of every user and segment."""

from typing import NamedTuple, TypedDict

from subatlas.arrays import Floats
from subatlas.models.embeddings.axes import compute_z_scores, project_onto_axis
from subatlas.query.atlas import Atlas
from subatlas.query.requests import AxisPoles, AxisRequest
from subatlas.query.responses import AxisExpansionSummary, AxisPolePair


class AxisDefinition(TypedDict):
    """The fields of `AxisResponse` that identify an axis."""

    snapshot: str
    pairs: list[AxisPolePair]
    agreement: float | None
    expansion: AxisExpansionSummary | None


class FixedAxis(NamedTuple):
    """An axis, with the `z` that the axis query gives each subreddit."""

    definition: AxisDefinition
    z_scores: Floats
    """Shape (embedded_count,). It includes the subreddits that lists hide."""


def fit_axis(atlas: Atlas, poles: AxisPoles) -> FixedAxis:
    """Compute the axis of `poles` on all of the snapshot's data."""
    pole_fields = poles.model_dump(include=set(AxisPoles.model_fields))
    response = atlas.axes.compute_axis(AxisRequest.from_parameters(**pole_fields))
    names = [name for pair in response["pairs"] for name in (pair["left"], pair["right"])]
    rows = atlas.embeddings.resolve_embedded_subreddits(tuple(names), "svd", poles.include_adult)
    pairs = list(zip(rows[::2], rows[1::2], strict=True))
    definition = AxisDefinition(
        snapshot=response["snapshot"],
        pairs=response["pairs"],
        agreement=response["agreement"],
        expansion=response["expansion"],
    )
    scores = project_onto_axis(atlas.axes.truncated_vectors, pairs)
    return FixedAxis(definition, compute_z_scores(scores))
