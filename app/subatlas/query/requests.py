"""The parameters of each query, validated in one place for HTTP, the commands and Python."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from subatlas.choices import MAX_K, MAX_NAME_COUNT, MAX_TERM_COUNT, MethodName, ModelName
from subatlas.errors import BadQuestion
from subatlas.query.date_ranges import check_date_ranges
from subatlas_loaders.common.names import MAX_NAME_LENGTH, normalise_name

MAX_PREFIXED_NAME_LENGTH = MAX_NAME_LENGTH + len("/r/")
MAX_REPORTED_ERRORS = 5
MAX_DISLIKES = 100
MAX_AXIS_PAIRS = 50
MAX_RESAMPLES = 1000
MAX_BATCH_QUERIES = 1000
MAX_BATCH_RESULTS = 100_000
MAX_TOPIC_LENGTH = 300

MAX_FAST_REQUEST_COST = 200
"""The highest cost of a request that `is_fast`. One result or excluded name costs 1."""
DISLIKE_COST = 10
DETAILS_COST = 10
"""The cost of the details of one result."""

DEFAULT_LIKE_WEIGHT = 5.0
"""The weight, in comments, of a like that has none. It is above 1 because a user who names a
subreddit is more likely to be a regular member than a one-time visitor."""

MIN_PARAMETER_SIMILARITY = 0.75
"""The `difflib` ratio from which an unknown parameter counts as a misspelling of a valid one."""
LIKE_PARAMETER_NAMES = {"like", "likes", "subreddit", "subreddits"}
"""Suggested for one another, because the closest spelling to `like` is its opposite, `dislike`."""

VALIDATION_MESSAGES = {
    "missing": "is required",
    "json_invalid": "The body is not valid JSON ({error})",
    "too_short": "takes at least {min_length}",
    "too_long": "takes {max_length:,} at most",
    "string_too_short": "is empty",
    "string_too_long": "takes {max_length:,} characters at most",
    "greater_than_equal": "must be {ge} or more",
    "less_than_equal": "must be {le} or less",
    "int_parsing": "takes an integer",
    "float_parsing": "takes a number",
    "bool_parsing": "takes true or false",
    "literal_error": "takes {expected}",
    "date_from_datetime_parsing": "takes a date such as 2023-01-31",
}
"""Templates for the common pydantic error types, whose own messages refer to Python types."""

# A digit that stands alone and is not a fraction of a second, such as the month in 2023-1-31.
_SINGLE_DIGIT_PATTERN = re.compile(r"(?<![.\d])\d(?!\d)")


def coerce_to_list(names: object) -> object:
    """Return a string as a list of one, and any other iterable as a list.

    Other values are returned unchanged, for pydantic to reject.
    """
    if isinstance(names, str):
        return [names]
    if isinstance(names, Iterable):
        return list(names)
    return names


def assign_default_weights(names: Iterable[str]) -> dict[str, float]:
    """Map each subreddit in `names` to `DEFAULT_LIKE_WEIGHT`, once even if spelled in two ways."""
    name_by_key = {normalise_name(name): name for name in names}
    return dict.fromkeys(name_by_key.values(), DEFAULT_LIKE_WEIGHT)


def _coerce_to_weights(likes: Any) -> object:
    """Return `likes` as a dict of weights by name. Names without weights get the default."""
    # A pandas Series holds either weights indexed by name, or names indexed by integer.
    if hasattr(likes, "items") and not all(isinstance(key, int) for key, _ in likes.items()):
        return dict(likes.items())
    names = coerce_to_list(likes)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return assign_default_weights(cast(list[str], names))
    return likes


def parse_utc_datetime(value: object) -> datetime:
    """Parse `value` as an ISO 8601 date or time, and return it as a naive datetime in UTC.

    Raises `ValueError` for a bare number such as 2023, which pydantic would read as a Unix time.
    """
    zero_padded = _SINGLE_DIGIT_PATTERN.sub(r"0\g<0>", str(value))
    try:
        parsed = datetime.fromisoformat(zero_padded)
        return parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed
    except (ValueError, OverflowError):
        raise ValueError(f"takes a date such as 2023-01-31, not {value!r}") from None


def format_validation_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Join the first `MAX_REPORTED_ERRORS` pydantic `errors` as "field: message; ..."."""
    messages = []
    for error in list(errors)[:MAX_REPORTED_ERRORS]:
        # FastAPI starts each location with the part of the HTTP request that it came from.
        location = [str(part) for part in error["loc"] if part not in ("query", "path", "body")]
        if error["type"] == "json_invalid":  # Its location is an offset, not a field.
            location = [f"character {offset}" for offset in location]
        prefix = f"{'.'.join(location)}: " if location else ""
        if template := VALIDATION_MESSAGES.get(error["type"]):
            message = template.format_map(error.get("ctx", {}))
        else:
            message = error["msg"].removeprefix("Value error, ")
        messages.append(prefix + message)
    return "; ".join(messages)


@dataclass(frozen=True)
class Metavar:
    """A field annotation that gives the placeholder for an option's value in `--help`."""

    text: str


UtcDatetime = Annotated[datetime, BeforeValidator(parse_utc_datetime)]
LikeWeight = Annotated[float, Field(ge=1e-3, le=1e9)]
BoundedName = Annotated[str, StringConstraints(max_length=MAX_PREFIXED_NAME_LENGTH)]
SubredditNames = Annotated[tuple[BoundedName, ...], BeforeValidator(coerce_to_list)]
WeightsByName = Annotated[dict[BoundedName, LikeWeight], Field(max_length=MAX_NAME_COUNT)]
LikeWeights = Annotated[
    WeightsByName,
    BeforeValidator(_coerce_to_weights, json_schema_input_type=WeightsByName | list[BoundedName]),
]
ResultCount = Annotated[int, Field(ge=1, le=MAX_K, description="The number of results.")]
EmbeddingMethod = Annotated[MethodName, Field(description="The embedding method.")]
ResampleCount = Annotated[
    int,
    Field(ge=0, le=MAX_RESAMPLES, description="Refit on this many random halves of the users."),
]
IncludeAdult = Annotated[bool, Field(description="Include adult subreddits.")]
IncludeSensitive = Annotated[bool, Field(description="Include sensitive subreddits.")]
IncludeDetails = Annotated[
    bool, Field(description="Add each subreddit's title, description, URL, users and subscribers.")
]
PeriodLength = Literal["month", "quarter", "year"]
DateRanges = Annotated[
    tuple[str, ...],
    BeforeValidator(coerce_to_list),
    AfterValidator(check_date_ranges),
    Metavar("[NAME=]START..END"),
]
ExportContent = Literal[
    "users",
    "subreddits",
    "comments",
    "activity",
    "replies",
    "cooccurrence",
    "vectors",
    "graph",
    "network",
]


class BaseRequest(BaseModel, frozen=True, extra="forbid"):
    """An immutable set of validated parameters. An unknown parameter is an error."""

    route_path: ClassVar[str]
    """The path template of the HTTP route, for a request that has one."""
    path_field: ClassVar[str | None] = None
    """The field whose value fills the parameter in `route_path`."""
    http_method: ClassVar[str] = "GET"
    is_cacheable: ClassVar[bool] = False
    """True if the response is about subreddits alone, and so has an ETag over HTTP."""

    @classmethod
    def from_parameters(cls, /, **parameters: object) -> Self:
        """Validate `parameters`, where None selects the default. Raises `BadQuestion`."""
        try:
            return cls.model_validate(cls.drop_null_fields(parameters))
        except ValidationError as error:
            raise BadQuestion(format_validation_errors(error.errors())) from None

    @classmethod
    def drop_null_fields(cls, parameters: Mapping[str, object]) -> dict[str, object]:
        """Return `parameters` without the fields that are None. Unknown names are kept."""
        return {
            name: value
            for name, value in parameters.items()
            if value is not None or name not in cls.__pydantic_fields__
        }

    @classmethod
    def describe_unknown_parameter(cls, name: str) -> str:
        """Return the error message for the parameter `name`, with a similar valid name or all."""
        name = name[:MAX_PREFIXED_NAME_LENGTH]
        valid_names = [field for field in cls.__pydantic_fields__ if field != cls.path_field]
        if name.lower() in LIKE_PARAMETER_NAMES:
            similar_names = [field for field in valid_names if field in LIKE_PARAMETER_NAMES]
        else:
            similar_names = get_close_matches(
                name.lower(), valid_names, cutoff=MIN_PARAMETER_SIMILARITY
            )
        if similar_names:
            hint = f"The nearest is `{similar_names[0]}`."
        elif valid_names:
            hint = f"This request takes {', '.join(f'`{field}`' for field in valid_names)}."
        else:
            hint = "This request takes none."
        return f"There is no parameter {name!r}. {hint}"

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_parameters(cls, parameters: object) -> object:
        """Raise `ValueError` with a spelling suggestion, which `extra="forbid"` does not give."""
        if isinstance(parameters, dict):
            unknown_names = parameters.keys() - cls.__pydantic_fields__.keys()
            if unknown_names:
                raise ValueError(cls.describe_unknown_parameter(min(map(str, unknown_names))))
        return parameters


class ListOptions(BaseRequest, frozen=True):
    """The options of every ranked list of subreddits."""

    k: ResultCount = 10
    offset: int = Field(0, ge=0, le=MAX_K, description="The number of results to skip, for paging.")
    include_adult: IncludeAdult = False
    include_sensitive: IncludeSensitive = False
    details: IncludeDetails = False

    @property
    def details_cost(self) -> int:
        """The cost of `details`, in the units of `MAX_FAST_REQUEST_COST`."""
        return DETAILS_COST * self.k if self.details else 0


class RecommendationOptions(ListOptions, frozen=True):
    """The options that all recommendation requests share."""

    model: ModelName = Field("hybrid", description="The recommender.")
    novelty: float = Field(
        0, ge=0, le=1, description="From 0 (most likely next) to 1 (none of the most popular)."
    )
    dislike: SubredditNames = Field(
        (), max_length=MAX_DISLIKES, description="Exclude this subreddit and demote similar ones."
    )
    exclude: SubredditNames = Field(
        (), max_length=MAX_NAME_COUNT, description="Exclude this subreddit."
    )
    active_since: date | None = Field(None, description="Only subreddits active since this date.")
    min_users: int | None = Field(
        None, ge=0, description="Only subreddits with at least this many users."
    )
    max_users: int | None = Field(
        None, ge=1, description="Only subreddits with at most this many users."
    )

    @model_validator(mode="after")
    def _check_user_count_range(self) -> Self:
        if self.min_users and self.max_users and self.min_users > self.max_users:
            raise ValueError(
                f"`min_users` is {self.min_users:,}, which is above `max_users`, "
                f"{self.max_users:,}."
            )
        return self

    @property
    def is_fast(self) -> bool:
        """Whether the request takes about a millisecond, whatever the size of the data."""
        cost = self.offset + self.k + len(self.exclude) + DISLIKE_COST * len(self.dislike)
        return self.model == "hybrid" and cost + self.details_cost <= MAX_FAST_REQUEST_COST


class UserRecommendationRequest(RecommendationOptions, frozen=True):
    """Recommendations for a user who is in the data."""

    route_path = "/users/{name}/recommendations"
    path_field = "user"

    user: str


class NewcomerRecommendationRequest(RecommendationOptions, frozen=True):
    """Recommendations for a newcomer: a user who is not in the data."""

    route_path = "/recommendations"
    is_cacheable = True

    subreddit: SubredditNames = Field(
        (),
        max_length=MAX_NAME_COUNT,
        description="The subreddits that the newcomer likes. With none, a diverse starter list.",
    )

    @property
    def is_fast(self) -> bool:
        """Whether the request takes about a millisecond, whatever the size of the data."""
        return super().is_fast and 0 < len(self.subreddit) <= MAX_FAST_REQUEST_COST


class BatchQuery(RecommendationOptions, frozen=True):
    """One query of a batch.

    With neither `user` nor `likes`, it gets a diverse starter list. A `user` who is not in the data
    is a newcomer if there are `likes`, and otherwise an error.
    """

    user: BoundedName | None = None
    likes: LikeWeights = Field(
        {}, description="A weight, in comments, for each liked subreddit, or a list of names."
    )


class BatchRequest(BaseRequest, frozen=True):
    """Recommendations for several queries at once."""

    route_path = "/recommendations"
    http_method = "POST"

    queries: list[BatchQuery] = Field(max_length=MAX_BATCH_QUERIES)

    @model_validator(mode="after")
    def _check_result_count(self) -> Self:
        result_count = sum(query.offset + query.k for query in self.queries)
        if result_count > MAX_BATCH_RESULTS:
            raise ValueError(
                f"A batch returns {MAX_BATCH_RESULTS:,} results at most, and `offset` and `k` sum "
                f"to {result_count:,}. Split the batch."
            )
        return self


class EmbeddingOptions(ListOptions, frozen=True):
    """The options that neighbour and analogy requests share."""

    method: EmbeddingMethod = "svd"

    @property
    def is_fast(self) -> bool:
        """Whether the request takes about a millisecond, whatever the size of the data."""
        return self.method == "svd" and self.details_cost <= MAX_FAST_REQUEST_COST


class SimilarSubredditsRequest(EmbeddingOptions, frozen=True):
    """The nearest neighbours of a subreddit."""

    route_path = "/subreddits/{name}/similar"
    is_cacheable = True
    path_field = "subreddit"

    subreddit: str


class AnalogyRequest(EmbeddingOptions, frozen=True):
    """The subreddits nearest to the sum of `plus` less the sum of `minus`."""

    route_path = "/analogy"
    is_cacheable = True

    plus: SubredditNames = Field(min_length=1, description="Subreddits to add.")
    minus: SubredditNames = Field((), description="Subreddits to subtract.")

    @model_validator(mode="after")
    def _check_term_count(self) -> Self:
        term_count = len(self.plus) + len(self.minus)
        if term_count > MAX_TERM_COUNT:
            raise ValueError(
                f"An analogy takes {MAX_TERM_COUNT} terms at most, and `plus` and `minus` have "
                f"{term_count}."
            )
        return self


class ResampledAnalogyRequest(AnalogyRequest, frozen=True):
    """An analogy with stability estimates. Resampling takes seconds, so HTTP does not offer it."""

    resamples: ResampleCount = 0

    @model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.resamples and self.method != "svd":
            raise ValueError(f"Only the method svd can be resampled, not {self.method}.")
        return self


class OverlapRequest(ListOptions, frozen=True):
    """The users whom two subreddits share."""

    route_path = "/overlap"
    is_cacheable = True

    a: BoundedName = Field(description="The first subreddit.")
    b: BoundedName = Field(description="The second subreddit.")


class AxisPoles(BaseRequest, frozen=True):
    """The options that define an axis."""

    left: SubredditNames = Field(
        min_length=1, max_length=MAX_TERM_COUNT, description="The left pole of each pair."
    )
    right: SubredditNames = Field(
        min_length=1, max_length=MAX_TERM_COUNT, description="The right pole of each pair."
    )
    expand: int = Field(
        0, ge=0, le=MAX_AXIS_PAIRS, description="Add similar pairs, up to this many pairs in total."
    )
    include_adult: IncludeAdult = False

    @model_validator(mode="after")
    def _check_pole_counts(self) -> Self:
        if len(self.left) != len(self.right):
            raise ValueError(
                f"An axis needs `left` and `right` in pairs, but they have {len(self.left)} and "
                f"{len(self.right)} names."
            )
        return self


class AxisRequest(AxisPoles, frozen=True):
    """The score of every subreddit on the axis from the `left` poles to the `right` poles."""

    route_path = "/axis"
    is_cacheable = True

    details: IncludeDetails = False


class ResampledAxisRequest(AxisRequest, frozen=True):
    """An axis with confidence intervals. Resampling takes seconds, so HTTP does not offer it."""

    resamples: ResampleCount = 0

    @model_validator(mode="after")
    def _check_resample_count(self) -> Self:
        if self.resamples == 1:
            raise ValueError("An interval needs at least two resamples. Try 20.")
        return self


class SearchRequest(ListOptions, frozen=True):
    """The subreddits whose name contains `q`."""

    route_path = "/subreddits"
    is_cacheable = True

    q: BoundedName = Field("", description="A substring of a subreddit name.")


class TopicRequest(ListOptions, frozen=True):
    """The subreddits whose name, description or keywords match the words in `q`."""

    route_path = "/topic"
    is_cacheable = True

    q: str = Field(min_length=1, max_length=MAX_TOPIC_LENGTH, description="The search terms.")


class SubredditRequest(BaseRequest, frozen=True):
    """The profile of a subreddit."""

    route_path = "/subreddits/{name}"
    is_cacheable = True
    path_field = "subreddit"

    subreddit: str
    include_adult: IncludeAdult = False


class MapRequest(BaseRequest, frozen=True):
    """The two-dimensional layout of the largest subreddits."""

    route_path = "/map"
    is_cacheable = True

    include_adult: IncludeAdult = False
    details: IncludeDetails = False


class ClustersRequest(BaseRequest, frozen=True):
    """The clusters of the subreddits on the map."""

    route_path = "/clusters"
    is_cacheable = True

    include_adult: IncludeAdult = False
    resolution: float | None = Field(
        None, ge=0.01, le=1000, description="Recluster: a higher value gives more, smaller ones."
    )


class UserRequest(BaseRequest, frozen=True):
    """The profile of a user."""

    route_path = "/users/{name}"
    path_field = "user"

    user: str
    include_adult: IncludeAdult = False
    details: IncludeDetails = False


class SimilarUsersRequest(BaseRequest, frozen=True):
    """The nearest neighbours of a user."""

    route_path = "/users/{name}/similar"
    path_field = "user"

    user: str
    k: ResultCount = 10


class StatusRequest(BaseRequest, frozen=True):
    """The counts and provenance of the snapshot."""

    route_path = "/status"


class StudyOptions(BaseRequest, frozen=True):
    """The options of the studies whose results have several short lists, which are not paged."""

    include_adult: IncludeAdult = False
    include_sensitive: IncludeSensitive = False

    def to_list_options(self) -> ListOptions:
        """Return the options that decide which subreddits a list hides."""
        return ListOptions(
            include_adult=self.include_adult, include_sensitive=self.include_sensitive
        )


class CompareRequest(StudyOptions, frozen=True):
    """The options for comparing a subreddit's neighbours in two periods."""

    split_at: UtcDatetime = Field(description="The start of the second period.")
    k: ResultCount = 10


class PeriodOptions(BaseRequest, frozen=True):
    """The options that divide the data into periods."""

    every: PeriodLength | None = Field(None, description="The period length.")
    period: DateRanges = Field(
        (), description="A period from START until before END, instead of --every."
    )
    since: UtcDatetime | None = Field(None, description="Only activity from this date on.")
    until: UtcDatetime | None = Field(None, description="Only activity before this date.")


class TimelineRequest(PeriodOptions, StudyOptions, frozen=True):
    """The options for describing a subreddit in consecutive periods."""

    every: PeriodLength = Field("month", description="The period length.")
    k: ResultCount = 5


class ExportRequest(BaseRequest, frozen=True):
    """The options for writing a table, vectors or a graph to a file."""

    what: ExportContent
    out: Annotated[Path, Metavar("FILE")] = Field(description="The output file.")
    method: EmbeddingMethod = "svd"
    include_adult: bool = Field(False, description="Include adult subreddits in the network.")


def needs_resampling(request: BaseRequest) -> bool:
    """Return whether `request` asks for resamples, which take seconds."""
    if isinstance(request, ResampledAnalogyRequest | ResampledAxisRequest):
        return request.resamples > 0
    return False
