"""The responses to the queries about the graph of users, in the conventions of `responses`."""

from typing import NotRequired

from typing_extensions import TypedDict

from subatlas.choices import CentralityName, CommunityAlgorithm
from subatlas.query.responses import SnapshotResponse


class InteractionResult(TypedDict):
    """`count` is the number of replies between the two users, in both directions."""

    user: str
    count: int


class InteractionsResponse(SnapshotResponse):
    """The reply partners of `user`, most replies first."""

    user: str
    results: list[InteractionResult]


class RankedUserResult(TypedDict):
    """A user with the score that the list is sorted by."""

    user: str
    score: float


class ScoresResponse(SnapshotResponse):
    """`stale` is true if an `update` has added data since the scores were computed."""

    stale: bool


class UserRankingResponse(ScoresResponse):
    """`estimated` is true if the scores were sampled, or did not converge."""

    sort: CentralityName
    estimated: bool
    results: list[RankedUserResult]


class BridgeResult(TypedDict):
    """A user's comments and submissions in each subreddit. `score` is the smaller count."""

    user: str
    score: int
    count_a: int
    count_b: int


class BridgesResponse(SnapshotResponse):
    """The users who are most active in both `a` and `b`."""

    a: str
    b: str
    results: list[BridgeResult]


class UserCommunityResult(TypedDict):
    """A group of users who reply mostly to each other.

    `subreddits` and `keywords` are those most over-represented among its `size` users, and
    `members` are its users with the highest PageRank.
    """

    id: int
    size: int
    subreddits: list[str]
    keywords: list[str]
    members: list[str]


class UserCommunitiesResponse(ScoresResponse):
    """`total` counts all communities, and `isolated` the users who have no replies."""

    algorithm: CommunityAlgorithm
    total: int
    isolated: int
    results: list[UserCommunityResult]


class UserCommunityResponse(UserCommunityResult, ScoresResponse):
    """One community."""

    algorithm: CommunityAlgorithm


class PathResult(TypedDict):
    """One node of a path, as u/NAME or r/NAME. It also has `user` or `subreddit`."""

    node: str
    user: NotRequired[str]
    subreddit: NotRequired[str]
    sensitive: NotRequired[bool]


class PathResponse(SnapshotResponse):
    """`results` include both ends. `length` counts the edges, and is null without a path."""

    source: str
    target: str
    length: int | None
    results: list[PathResult]
