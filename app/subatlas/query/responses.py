"""The type of each response: the HTTP body, the `--json` output and the OpenAPI schema.

A `...Response` is a whole body, and a `...Result` is one row of a list in it. Class names and
docstrings appear in the OpenAPI schema, so renaming a class changes generated clients.
"""

from typing import Any, NotRequired

from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

from subatlas.choices import MethodName, ModelName
from subatlas.errors import ErrorCode


class SnapshotResponse(TypedDict):
    """`snapshot` is the id of the snapshot that the response was computed from."""

    snapshot: str


class FilteredResponse(SnapshotResponse):
    """`held_back` counts the results that `include_adult` or `include_sensitive` would add.

    It covers the list up to the end of this page, including the results that `offset` skips.
    """

    held_back: int


class SubredditResult(TypedDict):
    """`sensitive` marks a subreddit that is banned, quarantined or centred on harm.

    `details=true` adds `title`, `description`, `url`, `users` and `subscribers`, each null where it
    is unknown. `users` counts the users in the data, and `subscribers` is Reddit's own count.
    """

    subreddit: str
    sensitive: NotRequired[bool]
    title: NotRequired[str | None]
    description: NotRequired[str | None]
    url: NotRequired[str | None]
    subscribers: NotRequired[int | None]


class OptionalUserCount(TypedDict):
    """The field that `details=true` adds to the results that do not always have it."""

    users: NotRequired[int]


class DetailFields(TypedDict):
    """What `details=true` adds to a result, and what a subreddit's profile always has."""

    title: str | None
    description: str | None
    url: str | None
    users: int
    subscribers: int | None


class ScoredResult(SubredditResult):
    """A subreddit with the `score` that its list is sorted by."""

    score: float


class RecommendationResult(ScoredResult, OptionalUserCount):
    """A recommended subreddit. `because` lists the user's subreddits that contributed most.

    `filler` marks a popular subreddit that pads the list when the model has too few results.
    `reasons_held_back` means that `include_adult` or `include_sensitive` would add to `because`.
    """

    because: list[str]
    reasons_held_back: NotRequired[bool]
    filler: NotRequired[bool]


class RecommendationResponse(SnapshotResponse):
    """`unknown` lists the subreddit names in the request that are not in the data."""

    model: ModelName
    unknown: list[str]
    results: list[RecommendationResult]


class UserRecommendationResponse(RecommendationResponse):
    """Recommendations for `user`. `unknown` lists the subreddit names that are not in the data."""

    user: str


class NewcomerRecommendationResponse(RecommendationResponse):
    """Recommendations from the liked `subreddits`. `unknown` lists names not in the data."""

    subreddits: list[str]


class BatchResult(TypedDict, total=False):
    """The outcome of one query of a batch.

    On success it has `results` and `unknown`. On failure it has `detail`, the `code` and HTTP
    `status` that the query would get alone, and `suggestions` for an unknown subreddit.
    """

    results: list[RecommendationResult]
    unknown: list[str]
    detail: str
    code: ErrorCode
    status: int
    suggestions: list[str]


class BatchResponse(SnapshotResponse):
    """`answers` has one entry for each query, in the order of the request."""

    answers: list[BatchResult]


class SimilarSubredditResult(ScoredResult, OptionalUserCount):
    """A neighbour. `shared_users` counts the users who are in both subreddits.

    It is null in a list that is `estimated` without user data.
    """

    shared_users: int | None


class SimilarSubredditsResponse(FilteredResponse):
    """The nearest neighbours of `subreddit` in the embedding `method`.

    `estimated` means that it has no vector, so they are inferred from its text.
    `estimated_reason` then says why it has none.
    """

    subreddit: str
    method: MethodName
    estimated: NotRequired[bool]
    estimated_reason: NotRequired[str]
    results: list[SimilarSubredditResult]


class AnalogyResult(ScoredResult, OptionalUserCount):
    """`stability` is the fraction of user resamples in which it is in the top `offset + k`."""

    stability: NotRequired[float]


class AnalogyResponse(FilteredResponse):
    """`confidence`, from 0 to 1, estimates how reliable the top result is, whatever `offset` is."""

    plus: list[str]
    minus: list[str]
    method: MethodName
    confidence: float
    results: list[AnalogyResult]


class OverlapResult(ScoredResult, OptionalUserCount):
    """`shared_users` counts the users of both `a` and `b` who are also in this subreddit.

    `lift` is that count divided by the count expected by chance.
    """

    shared_users: int
    lift: float


class OverlapResponse(FilteredResponse):
    """`lift` is `shared_users` divided by the count expected by chance.

    `results` lists the subreddits in which the shared users are over-represented, allowing for
    how active they are.
    """

    a: str
    b: str
    users_a: int
    users_b: int
    shared_users: int
    jaccard: float
    lift: float
    results: list[OverlapResult]


class UserActivityResult(SubredditResult, OptionalUserCount):
    """`count` is the number of the user's comments and submissions in the subreddit."""

    count: int


class UserResponse(SnapshotResponse):
    """A user's profile. `estimated` names the graph `scores` that are not exact."""

    user: str
    subreddits: list[UserActivityResult]
    keywords: list[str]
    scores: dict[str, int | float]
    estimated: list[str]


class SimilarUserResult(TypedDict):
    """`score` is the cosine similarity of the two users' activity."""

    user: str
    score: float


class SimilarUsersResponse(SnapshotResponse):
    """The nearest neighbours of `user`."""

    user: str
    results: list[SimilarUserResult]


class ClusterReference(TypedDict):
    """A cluster's `id`, a `name` made of its most typical members, and its topic as `label`."""

    id: int
    name: str
    label: str


class SubredditResponse(SnapshotResponse, DetailFields):
    """A subreddit's profile.

    `comments` is null in a snapshot built from an overlap table, and `cluster` is null for a
    subreddit that is not on the map. `title`, `description`, `url` and `subscribers` are null where
    they are unknown. Lists omit a `crude` name, like an `adult` one, without `include_adult`.
    """

    subreddit: str
    comments: int | None
    adult: bool
    crude: bool
    sensitive: bool
    keywords: list[str]
    cluster: ClusterReference | None


class AxisPolePair(TypedDict):
    """Two subreddits whose difference contributes to the direction of an axis."""

    left: str
    right: str


class AxisResult(ScoredResult, OptionalUserCount):
    """`z` is `score` standardised over the subreddits; `low` to `high` is its 90% interval."""

    z: float
    low: NotRequired[float]
    high: NotRequired[float]


class AxisExpansionSummary(TypedDict):
    """The test of the pairs that `expand` found.

    They are `used` only if their `agreement` is above `chance_agreement`, which random directions
    seldom exceed.
    """

    used: bool
    agreement: float | None
    chance_agreement: float | None
    message: str


class AxisResponse(SnapshotResponse):
    """`results` is sorted from the right pole to the left.

    `pairs` includes the pairs that `expand` added, and `agreement` is the mean cosine between
    their directions. `expansion` is null unless `expand` requested more pairs.
    """

    left: list[str]
    right: list[str]
    pairs: list[AxisPolePair]
    agreement: float | None
    expansion: AxisExpansionSummary | None
    results: list[AxisResult]


class MapResult(SubredditResult):
    """A subreddit's user count, coordinates and cluster id."""

    users: int
    x: float
    y: float
    cluster: int


class MapCluster(ClusterReference):
    """A cluster, with the median coordinates of its visible members."""

    x: float
    y: float


class MapResponse(SnapshotResponse):
    """The largest subreddits in two dimensions, and their clusters."""

    clusters: list[MapCluster]
    results: list[MapResult]


class ClusterResult(TypedDict):
    """A cluster's visible `members`, most typical first. `size` counts them."""

    cluster: int
    name: str
    label: str
    size: int
    members: list[str]


class ClustersResponse(SnapshotResponse):
    """The clusters at `resolution`, largest first."""

    resolution: float | None
    results: list[ClusterResult]


class TopicResult(ScoredResult):
    """A subreddit that matches the search terms, with its user count."""

    users: int


class TopicResponse(FilteredResponse):
    """The subreddits that match the search terms `q`.

    `seeks_help` is true if `q` was taken for a search for help, so that an app can show a helpline.
    """

    q: str
    seeks_help: bool
    results: list[TopicResult]


class SearchResult(SubredditResult):
    """A subreddit whose name matches, with its user count."""

    users: int


class SearchResponse(FilteredResponse):
    """`suggestions` lists the closest spellings, when `q` is not itself a subreddit name."""

    suggestions: list[str]
    results: list[SearchResult]


class StatusFilters(TypedDict, total=False):
    """The filters that `build` was run with. `without_users` is a count."""

    since: str
    until: str
    subreddits: list[str]
    without_users: int
    min_comments: int
    kind: str
    sample: float


class StatusInputFile(TypedDict):
    """An input file, with the `filters` that it was ingested with."""

    path: str
    sha256: str | None
    filters: list[str]


class ChangesSinceTraining(TypedDict):
    """The counts that `update` has added since the models were `trained`.

    `stale` lists the build steps whose output does not include the added data.
    """

    trained: str
    users: int
    subreddits: int
    comments: int
    stale: list[str]


class StatusResponse(SnapshotResponse):
    """The counts and provenance of a snapshot.

    `pending` lists the stored files that the snapshot lacks, and `removed` the files that it has
    and the store does not. `repeats` counts the records that were stored twice but count once.

    A snapshot built from an overlap table has `overlap_pairs`, and null in the counts that the
    table lacks. `credit` is the attribution that its data requires, if any.

    If `allow_include_adult` or `allow_include_sensitive` is false, the server responds 403 to a
    request that sets that option.

    `events` counts the stored events, and is null if they cannot be read. `pending_erasures` counts
    the deletions of users who are hidden, but not yet erased.
    """

    simulated: bool
    public: bool
    allow_include_adult: bool
    allow_include_sensitive: bool
    version: str
    users: int | None
    subreddits: int
    comments: int | None
    commented_in: int | None
    interacted_with: int | None
    overlap_pairs: int | None
    credit: str | None
    first_day: str | None
    last_day: str | None
    unavailable: dict[str, str]
    pending: list[str]
    removed: list[str]
    repeats: int | None
    inputs: list[StatusInputFile]
    filters: StatusFilters
    settings: dict[str, Any]
    since_training: ChangesSinceTraining | None
    events: int | None
    pending_erasures: int


class RecordEventsResponse(SnapshotResponse):
    """`accepted` counts the events that were stored.

    The others had a known id (`duplicates`), or were of a deleted user (`forgotten`). `unknown`
    lists the subreddits that the snapshot lacks. Their events are stored, and take effect after the
    next `update` or `build`.
    """

    accepted: int
    duplicates: int
    forgotten: int
    unknown: list[str]


class ClearEventsResponse(SnapshotResponse):
    """`deleted` counts the user's events."""

    deleted: int


class ForgetUserResponse(SnapshotResponse):
    """The user is hidden. `pending_erasures` is as in the status."""

    pending_erasures: int


class ErrorResponse(TypedDict):
    """`code` is a stable identifier of the cause, and `detail` a message that may change.

    An unknown subreddit also gets spelling `suggestions`. `snapshot` is absent if the request was
    not valid HTTP or timed out.
    """

    detail: str
    code: ErrorCode
    snapshot: NotRequired[str]
    suggestions: NotRequired[list[str]]
