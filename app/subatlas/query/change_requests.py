"""The parameters of the studies that compare users, periods or record types on one scale."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from subatlas.choices import MAX_NAME_COUNT, PostKind
from subatlas.query.requests import (
    AxisPoles,
    Metavar,
    PeriodOptions,
    ResampledAxisRequest,
    StudyOptions,
    SubredditNames,
    coerce_to_list,
)

BaselineName = Literal["previous", "first"]
PostKinds = Annotated[
    tuple[PostKind, ...], BeforeValidator(coerce_to_list), Metavar("comments|submissions")
]
MIN_TESTED_USER_COUNT = 20
"""An estimate from fewer users has no interval, and is not tested."""


class SegmentOptions(PeriodOptions, frozen=True):
    """The options that divide the posts into segments: one for each period and record type."""

    kind: PostKinds = Field((), description="Count only this type of record, or compare both.")

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        if self.every and self.period:
            raise ValueError("Pass either `every` or `period`, not both.")
        if self.since and self.until and self.since >= self.until:
            raise ValueError(f"`until` must come after `since` {self.since:%Y-%m-%d}.")
        return self


class BaselineOptions(SegmentOptions, frozen=True):
    """The options of a study that compares each segment with another."""

    baseline: BaselineName = Field("previous", description="The period to measure change from.")


class AxisScoresRequest(BaselineOptions, AxisPoles, frozen=True):
    """The scores of users, or of each segment as a whole, on one axis."""

    within: SubredditNames = Field(
        (), max_length=MAX_NAME_COUNT, description="Score only the posts in this subreddit."
    )
    min_posts: int = Field(
        1, ge=1, le=2**31 - 1, description="Omit users with fewer scored posts in a period."
    )


class AxisSubredditsRequest(SegmentOptions, AxisPoles, frozen=True):
    """The score of each subreddit's members in each segment, on one axis."""


class AxisCommandRequest(AxisScoresRequest, ResampledAxisRequest, frozen=True):
    """Every option of the `axis` command, which selects one of four results."""

    users: bool = Field(False, description="Score each user.")
    by_subreddit: bool = Field(False, description="Score each subreddit's members in each period.")

    @property
    def is_study(self) -> bool:
        """True if the result is about users or segments, and not the axis itself."""
        return bool(self.users or self.by_subreddit or self._list_given(SegmentOptions))

    @model_validator(mode="after")
    def _check_applicable_options(self) -> Self:
        """Reject an option that has no effect on the selected result."""
        if self.by_subreddit:
            applicable = {*AxisSubredditsRequest.model_fields, "by_subreddit"}
            problem = "cannot be combined with --by-subreddit"
        elif self.is_study:
            applicable = {*AxisScoresRequest.model_fields, "users"}
            problem = "cannot be combined with --users, --kind or dates"
        else:
            applicable = set(ResampledAxisRequest.model_fields)
            problem = "needs --users, --every, --period or --kind"
        for name in self._list_given(AxisCommandRequest):
            if name not in applicable:
                raise ValueError(f"--{name.replace('_', '-')} {problem}.")
        return self

    def _list_given(self, model: type[SegmentOptions]) -> list[str]:
        """Return the fields of `model` whose value is not the default."""
        fields = model.model_fields
        return [name for name, field in fields.items() if getattr(self, name) != field.default]


class DriftRequest(BaselineOptions, StudyOptions, frozen=True):
    """The distance that each subreddit moved between segments."""

    @model_validator(mode="after")
    def _check_has_comparison(self) -> Self:
        if not (self.every or len(self.period) > 1 or len(set(self.kind)) > 1):
            raise ValueError(
                "Drift needs something to compare: `every`, two values of `period`, or both "
                "values of `kind`."
            )
        return self
