"""The names and options of the charts, which `--help` lists without importing matplotlib."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, field_validator

from subatlas.query.requests import (
    MAX_AXIS_PAIRS,
    BaseRequest,
    EmbeddingMethod,
    IncludeAdult,
    Metavar,
    PeriodLength,
    ResampleCount,
    SubredditNames,
    UtcDatetime,
)

CHART_NAMES = (
    "map", "axis", "axis-periods", "timeline", "overlap", "neighbourhood",
    "subreddits-by-users", "subreddits-by-comments", "comments-per-user", "comments-over-time",
    "comments-by-day", "karma-by-subreddit", "karma-by-user", "mean-karma-by-subreddit",
    "mean-karma-by-user", "users-by-karma", "chain-lengths", "users-per-chain", "chain-user-ratio",
    "chain-table", "central-comments", "community-sizes", "central-users",
    "ranking-quality", "precision", "precision-table", "recommenders", "analogies", "analogy-gain",
)  # fmt: skip
"""The keys of `plot.catalogue.PANELS`."""
MAX_DRAWN_NAME_COUNT = 60
MAX_INSET_COUNT = 4


class PlotOptions(BaseRequest, frozen=True):
    """The options of all charts. `Panel.option_names` has those that one chart accepts."""

    k: int | None = Field(
        None,
        ge=1,
        le=MAX_DRAWN_NAME_COUNT,
        description="The number of names in a ranking, overlap, neighbourhood, inset or axis end.",
    )
    method: EmbeddingMethod = "svd"
    zoom: SubredditNames = Field(
        (), max_length=MAX_INSET_COUNT, description="map: add an inset around this subreddit."
    )
    left: SubredditNames = Field((), description="axis: the left pole of each pair.")
    right: SubredditNames = Field((), description="axis: the right pole of each pair.")
    expand: int = Field(
        0, ge=0, le=MAX_AXIS_PAIRS, description="axis: add similar pairs, up to this many in total."
    )
    resamples: ResampleCount = 0
    every: PeriodLength = Field("month", description="timeline, axis-periods: the period length.")
    since: UtcDatetime | None = Field(None, description="Only activity from this date on.")
    until: UtcDatetime | None = Field(None, description="Only activity before this date.")
    month: Annotated[str | None, Metavar("YYYY-MM")] = Field(
        None, description="comments-by-day: the month. The default has the most comments."
    )
    rule: Literal["sum", "tuned"] = Field("sum", description="analogy-gain: the analogy rule.")
    include_adult: IncludeAdult = False
    include_users: bool = Field(
        False, description="Include individual users and comments, and groups of fewer than 5."
    )

    @field_validator("month")
    @classmethod
    def _normalise_month(cls, month: str) -> str:
        try:
            return datetime.strptime(month, "%Y-%m").date().isoformat()[: len("YYYY-MM")]
        except ValueError:
            raise ValueError(f"takes a month such as 2023-01, not {month!r}") from None
