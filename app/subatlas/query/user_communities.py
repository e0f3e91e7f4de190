"""The communities of the reply graph, and the subreddits and keywords that characterise each."""

from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from subatlas.arrays import (
    NO_INDEX,
    Indices,
    Numbers,
    build_indptr,
    count_row_nonzeros,
    select_top_k,
)
from subatlas.choices import MAX_K, CommunityAlgorithm
from subatlas.errors import UnknownCommunity
from subatlas.models.text.keywords import KeywordModel, UserKeywords
from subatlas.query import graph_responses
from subatlas.query.graph_requests import UserCommunitiesRequest, UserCommunityRequest
from subatlas.query.overlap import compute_poisson_deviances
from subatlas.query.profiles import ProfileService
from subatlas.query.requests import ListOptions
from subatlas.query.visibility import Visibility
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.sections import Activity, Replies, UserScoreArrays

SUMMARY_LENGTH = 5
"""The length of each list in a community's row of the overview."""
MIN_MEMBER_COUNT = 2
"""What only one member has does not characterise a community."""
MAX_KEYWORD_MEMBER_COUNT = 5000
"""The keywords of a larger community come from an evenly spaced sample of its members."""
MAX_CACHED_COMMUNITY_COUNT = 1024


class Partition(NamedTuple):
    """Community i has the members `user_rows[indptr[i] : indptr[i + 1]]`, in ascending order."""

    indptr: Indices
    user_rows: Indices


class Traits(NamedTuple):
    """What characterises one community, most over-represented first, before visibility applies."""

    subreddit_rows: Indices
    word_ids: Indices


class UserCommunityService:
    """Every method raises `Unsupported` in public mode, and names no forgotten user."""

    def __init__(
        self, snapshot: Snapshot, visibility: Visibility, profiles: ProfileService
    ) -> None:
        self._snapshot = snapshot
        self._visibility = visibility
        self._profiles = profiles
        self._get_partition = cache(self._compute_partition)
        self._get_traits = lru_cache(MAX_CACHED_COMMUNITY_COUNT)(self._compute_traits)
        self._get_central_members = lru_cache(MAX_CACHED_COMMUNITY_COUNT)(self._rank_members)

    def list_communities(
        self, request: UserCommunitiesRequest
    ) -> graph_responses.UserCommunitiesResponse:
        """Return a page of the communities. Their ids are in descending order of size."""
        self._visibility.check_private()
        partition = self._get_partition(request.algorithm)
        community_ids = np.flatnonzero(np.diff(partition.indptr))
        return graph_responses.UserCommunitiesResponse(
            algorithm=request.algorithm,
            snapshot=self._snapshot.manifest.id,
            total=len(community_ids),
            isolated=self._isolated_count,
            stale=self._snapshot.manifest.training is not None,
            results=[
                self._describe_community(
                    request.algorithm, community_id, SUMMARY_LENGTH, request.to_list_options()
                )
                for community_id in community_ids[request.offset :][: request.k].tolist()
            ],
        )

    def get_community(self, request: UserCommunityRequest) -> graph_responses.UserCommunityResponse:
        """Return the community `request.id`. Raises `UnknownCommunity` if there is none."""
        self._visibility.check_private()
        result = self._describe_community(
            request.algorithm, request.id, request.k, request.to_list_options()
        )
        manifest = self._snapshot.manifest
        is_stale = manifest.training is not None
        return {
            **result,
            "algorithm": request.algorithm,
            "snapshot": manifest.id,
            "stale": is_stale,
        }

    def get_members(self, algorithm: CommunityAlgorithm, community_id: int) -> Indices:
        """Return the user rows of a community. Raises `UnknownCommunity` if there is none."""
        indptr, user_rows = self._get_partition(algorithm)
        community_count = len(indptr) - 1
        if community_id >= community_count:
            raise UnknownCommunity(
                f"There is no user community {community_id}. This data has {community_count:,} by "
                f"{algorithm}, numbered from 0."
            )
        return user_rows[indptr[community_id] : indptr[community_id + 1]]

    def _describe_community(
        self, algorithm: CommunityAlgorithm, community_id: int, k: int, options: ListOptions
    ) -> graph_responses.UserCommunityResult:
        forgotten_users = self._visibility.forgotten_users
        central_rows = self._get_central_members(
            algorithm, community_id, k + forgotten_users.tombstone_count
        )
        subreddit_rows, word_ids = self._get_traits(algorithm, community_id)
        hidden_mask = self._visibility.get_hidden_mask(
            options.include_adult, options.include_sensitive
        )
        visible_rows = subreddit_rows[
            ~(hidden_mask[subreddit_rows] | self._visibility.small_mask[subreddit_rows])
        ]
        keywords = []
        if len(word_ids):
            if hidden_mask[subreddit_rows[:SUMMARY_LENGTH]].any():
                # A keyword that no visible subreddit has could reveal a hidden subreddit.
                visible_word_ids = self._snapshot.open_section(KeywordModel).keywords[visible_rows]
                word_ids = word_ids[np.isin(word_ids, visible_word_ids)]
            keywords = self._profiles.decode_keywords(word_ids[:k].astype(np.int32))
        return graph_responses.UserCommunityResult(
            id=community_id,
            size=len(self.get_members(algorithm, community_id)),
            subreddits=self._snapshot.subreddits.get_names(visible_rows[:k]),
            keywords=keywords,
            members=[name for _, name in forgotten_users.select_visible(central_rows, k)],
        )

    def _compute_partition(self, algorithm: CommunityAlgorithm) -> Partition:
        labels = self._snapshot.open_section(UserScoreArrays).get_scores(algorithm)
        user_rows = np.flatnonzero(labels != NO_INDEX).astype(np.int32)
        labels = labels[user_rows]
        return Partition(
            build_indptr(np.bincount(labels)), user_rows[labels.argsort(kind="stable")]
        )

    def _rank_members(self, algorithm: CommunityAlgorithm, community_id: int, k: int) -> Indices:
        member_rows = self.get_members(algorithm, community_id)
        pageranks = self._snapshot.open_section(UserScoreArrays).pagerank
        return member_rows[select_top_k(pageranks[member_rows], k)]

    def _compute_traits(self, algorithm: CommunityAlgorithm, community_id: int) -> Traits:
        snapshot = self._snapshot
        member_rows = self.get_members(algorithm, community_id)
        memberships = snapshot.open_section(Activity).counts[member_rows].indices
        word_ids = member_rows[:0]
        if snapshot.has_section(UserKeywords):
            stride = 1 + len(member_rows) // MAX_KEYWORD_MEMBER_COUNT
            keywords = snapshot.open_section(UserKeywords).keywords[member_rows[::stride]]
            word_ids = _rank_by_excess(keywords[keywords != NO_INDEX], self._word_user_counts)
        return Traits(_rank_by_excess(memberships, snapshot.user_counts), word_ids)

    @cached_property
    def _isolated_count(self) -> int:
        return int(
            np.count_nonzero(count_row_nonzeros(self._snapshot.open_section(Replies).counts) == 0)
        )

    @cached_property
    def _word_user_counts(self) -> Numbers:
        """The number of users who have each word as a keyword."""
        keywords = self._snapshot.open_section(UserKeywords).keywords
        word_count = len(self._snapshot.open_section(KeywordModel).words)
        # By column, since `bincount` converts its whole input to 64 bits.
        counts = sum(np.bincount(column + 1, minlength=word_count + 1) for column in keywords.T)
        return np.asarray(counts)[1:]


def _rank_by_excess(items: Indices, total_counts: Numbers) -> Indices:
    """Return the distinct `items`, by how far their counts exceed their share of `total_counts`.

    The score is the Poisson deviance, as in an overlap. Items below their share are omitted.
    """
    counts = np.bincount(items)
    distinct_items = np.flatnonzero(counts >= MIN_MEMBER_COUNT)
    counts = counts[distinct_items]
    expected_counts = total_counts[distinct_items] * (len(items) / max(total_counts.sum(), 1))
    deviances = compute_poisson_deviances(counts, expected_counts)
    scores = np.where(counts >= expected_counts, deviances, -1)
    return distinct_items[select_top_k(scores, MAX_K, threshold=-1)]
