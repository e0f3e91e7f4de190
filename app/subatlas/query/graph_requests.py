"""The parameters of the queries about the graph of users."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from subatlas.choices import MAX_K, CentralityName, CommunityAlgorithm
from subatlas.query.requests import (
    BaseRequest,
    BoundedName,
    IncludeAdult,
    IncludeSensitive,
    ResultCount,
    StudyOptions,
    UtcDatetime,
)

MAX_COMMUNITY_ID = 2**31 - 1

Offset = Annotated[int, Field(ge=0, le=MAX_K, description="The number of results to skip.")]
Algorithm = Annotated[CommunityAlgorithm, Field(description="The algorithm of the communities.")]


class PageOptions(BaseRequest, frozen=True):
    """The options of a ranked list that is not of subreddits."""

    k: ResultCount = 10
    offset: Offset = 0


class InteractionsRequest(PageOptions, frozen=True):
    """The users with whom a user exchanges replies."""

    route_path = "/users/{name}/interactions"
    path_field = "user"

    user: str = Field(description="The name of the user.")


class UserRankingRequest(PageOptions, frozen=True):
    """Users in order of a graph score."""

    route_path = "/users"

    sort: CentralityName = Field("pagerank", description="The score.")
    community: int | None = Field(
        None, ge=0, le=MAX_COMMUNITY_ID, description="Only the members of this user community."
    )
    algorithm: Algorithm = "louvain"


class SubgraphRankingRequest(UserRankingRequest, frozen=True):
    """A ranking that may use some of the store's replies, which a server does not read."""

    subreddit: BoundedName | None = Field(
        None, description="Score only the replies in this subreddit."
    )
    since: UtcDatetime | None = Field(None, description="Score only the replies from this date on.")
    until: UtcDatetime | None = Field(None, description="Score only the replies before this date.")

    @model_validator(mode="after")
    def _check_period(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`since` must be before `until`.")
        return self

    @property
    def reads_store(self) -> bool:
        return self.subreddit is not None or bool(self.since or self.until)


class BridgesRequest(PageOptions, frozen=True):
    """The users who are most active in both of two subreddits."""

    route_path = "/bridges"

    a: BoundedName = Field(description="A subreddit.")
    b: BoundedName = Field(description="Another subreddit.")


class UserCommunitiesRequest(PageOptions, StudyOptions, frozen=True):
    """The communities of the reply graph, largest first."""

    route_path = "/user-communities"

    algorithm: Algorithm = "louvain"


class UserCommunityRequest(StudyOptions, frozen=True):
    """One community of the reply graph."""

    route_path = "/user-communities/{id}"
    path_field = "id"

    id: int = Field(ge=0, le=MAX_COMMUNITY_ID)
    algorithm: Algorithm = "louvain"
    k: int = Field(10, ge=1, le=MAX_K, description="The maximum length of each of its lists.")


class PathRequest(BaseRequest, frozen=True):
    """A shortest path between two users or subreddits."""

    route_path = "/path"

    source: BoundedName = Field(description="The start, as u/NAME or r/NAME.")
    target: BoundedName = Field(description="The end, as u/NAME or r/NAME.")
    include_adult: IncludeAdult = False
    include_sensitive: IncludeSensitive = False
