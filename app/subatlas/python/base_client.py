"""The query methods that `Local` and `Client` share.

Each method repeats the fields and defaults of its request model as keyword parameters, so that
they appear in `help()` and in completion. A test checks that the two agree.
"""

from collections.abc import Iterable, Mapping, Sequence, Sized
from datetime import date
from typing import TYPE_CHECKING, Any

from subatlas.choices import MethodName, ModelName
from subatlas.errors import BadQuestion
from subatlas.python import frames
from subatlas.python.graph_methods import GraphMethods
from subatlas.python.write_methods import WriteMethods
from subatlas.query import requests
from subatlas.query.batch_results import unwrap_single_result

if TYPE_CHECKING:
    import pandas as pd

NameOrNames = str | Iterable[str]
Likes = str | Iterable[str] | Mapping[str, float] | None
ListRequest = (
    requests.ListOptions | requests.AxisRequest | requests.MapRequest | requests.UserRequest
)

RECOMMENDATION_COLUMNS = ("subreddit", "score", "because", "filler")


class BaseClient(GraphMethods, WriteMethods):
    """Runs queries and returns pandas frames. A frame's `attrs` has the rest of the response.

    An optional argument that is None takes its default. Every method can raise `BadQuestion` for
    an invalid value, `UnknownName` for a name that is not in the data, and `Unsupported` if the
    snapshot lacks what the query needs. `Client` also raises `ForbiddenOption` if the server
    forbids `include_adult` or `include_sensitive`.
    """

    def recommend(
        self,
        user: str,
        likes: Likes = None,
        *,
        k: int = 10,
        offset: int = 0,
        model: ModelName = "hybrid",
        novelty: float = 0,
        dislike: NameOrNames = (),
        exclude: NameOrNames = (),
        active_since: date | str | None = None,
        min_users: int | None = None,
        max_users: int | None = None,
        include_adult: bool = False,
        include_sensitive: bool = False,
        details: bool = False,
    ) -> "pd.DataFrame":
        """Recommend subreddits that `user` is not in yet.

        Args:
            user: The name of a user. One who is not in the data is a newcomer if there are
                `likes`, and otherwise raises `UnknownName`.
            likes: Activity to add to the user's own: subreddit names, or a mapping or Series of
                weights by name. A weight counts as that many comments, and defaults to 5.
            k: The number of results.
            offset: The number of results to skip, for paging.
            model: The recommender.
            novelty: From 0 (the most likely next subreddits) to 1 (none of the most popular).
            dislike: Subreddits to exclude. Similar subreddits are demoted too.
            exclude: Subreddits to exclude, with no effect on others.
            active_since: Keep only subreddits with activity since this date.
            min_users: Keep only subreddits with at least this many users in the data.
            max_users: Keep only subreddits with at most this many users in the data.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit`, `score`, `because` and `filler`, best first.
            `attrs["unknown"]` lists the subreddit names that are not in the data.
        """
        parameters = {
            "user": check_name(user, "user"),
            "k": k,
            "offset": offset,
            "model": model,
            "novelty": novelty,
            "dislike": dislike,
            "exclude": exclude,
            "active_since": active_since,
            "min_users": min_users,
            "max_users": max_users,
            "include_adult": include_adult,
            "include_sensitive": include_sensitive,
            "details": details,
        }
        if not _is_empty(likes):
            return self._recommend_single_query({"likes": likes, **parameters})
        request = requests.UserRecommendationRequest.from_parameters(**parameters)
        return self._query_frame(request, RECOMMENDATION_COLUMNS)

    def recommend_for(
        self,
        subreddits: Likes = None,
        *,
        k: int = 10,
        offset: int = 0,
        model: ModelName = "hybrid",
        novelty: float = 0,
        dislike: NameOrNames = (),
        exclude: NameOrNames = (),
        active_since: date | str | None = None,
        min_users: int | None = None,
        max_users: int | None = None,
        include_adult: bool = False,
        include_sensitive: bool = False,
        details: bool = False,
    ) -> "pd.DataFrame":
        """Recommend subreddits to a user who is not in the data, from those that they like.

        Args:
            subreddits: The liked subreddits: names, or a mapping or Series of weights by name.
                With none, the result is a diverse starter list.
            k: The number of results.
            offset: The number of results to skip, for paging.
            model: The recommender.
            novelty: From 0 (the most likely next subreddits) to 1 (none of the most popular).
            dislike: Subreddits to exclude. Similar subreddits are demoted too.
            exclude: Subreddits to exclude, with no effect on others.
            active_since: Keep only subreddits with activity since this date.
            min_users: Keep only subreddits with at least this many users in the data.
            max_users: Keep only subreddits with at most this many users in the data.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit`, `score`, `because` and `filler`, best first.
            `attrs["unknown"]` lists the subreddit names that are not in the data.
        """
        parameters = {
            "k": k,
            "offset": offset,
            "model": model,
            "novelty": novelty,
            "dislike": dislike,
            "exclude": exclude,
            "active_since": active_since,
            "min_users": min_users,
            "max_users": max_users,
            "include_adult": include_adult,
            "include_sensitive": include_sensitive,
            "details": details,
        }
        if hasattr(subreddits, "items"):
            return self._recommend_single_query({"likes": subreddits, **parameters})
        request = requests.NewcomerRecommendationRequest.from_parameters(
            subreddit=subreddits, **parameters
        )
        return self._query_frame(request, RECOMMENDATION_COLUMNS)

    def recommend_batch(self, queries: Iterable[Mapping[str, Any]]) -> list["pd.DataFrame"]:
        """Recommend for several queries in one request.

        Args:
            queries: Up to 1,000 mappings, whose keys are parameters of `recommend`. Both `user`
                and `likes` are optional.

        Returns:
            A frame for each query, as `recommend` returns it. The frame of a query that failed is
            empty, and has the error in `attrs["code"]` and `attrs["detail"]`.
        """
        request = _build_batch_request(queries)
        response = self._execute_request(request)
        return [
            frames.build_frame(
                {"results": [], "snapshot": response["snapshot"], **result},
                RECOMMENDATION_COLUMNS,
                include_details=query.details,
            )
            for query, result in zip(request.queries, response["answers"], strict=True)
        ]

    def topic(
        self,
        q: str,
        *,
        k: int = 10,
        offset: int = 0,
        include_adult: bool = False,
        include_sensitive: bool = False,
        details: bool = False,
    ) -> "pd.DataFrame":
        """Find the subreddits whose name, description or keywords match some words.

        Args:
            q: The search terms.
            k: The number of results.
            offset: The number of results to skip, for paging.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit`, `score` and `users`, best first.
        """
        request = requests.TopicRequest.from_parameters(
            q=q,
            k=k,
            offset=offset,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
            details=details,
        )
        return self._query_frame(request, ("subreddit", "score", "users"))

    def similar(
        self,
        subreddit: str,
        *,
        k: int = 10,
        offset: int = 0,
        method: MethodName = "svd",
        include_adult: bool = False,
        include_sensitive: bool = False,
        details: bool = False,
    ) -> "pd.DataFrame":
        """Find the nearest neighbours of a subreddit.

        Args:
            subreddit: The name of the subreddit.
            k: The number of results.
            offset: The number of results to skip, for paging.
            method: The embedding method.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit`, `score`, `shared_users` and `sensitive`, nearest first.
            `attrs` has `estimated` and `estimated_reason` if `subreddit` has no vector.
        """
        request = requests.SimilarSubredditsRequest.from_parameters(
            subreddit=check_name(subreddit, "subreddit"),
            k=k,
            offset=offset,
            method=method,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
            details=details,
        )
        columns = ("subreddit", "score", "shared_users", "sensitive")
        return self._query_frame(request, columns)

    def analogy(
        self,
        plus: NameOrNames,
        minus: NameOrNames = (),
        *,
        k: int = 10,
        offset: int = 0,
        method: MethodName = "svd",
        include_adult: bool = False,
        include_sensitive: bool = False,
        details: bool = False,
        resamples: int = 0,
    ) -> "pd.DataFrame":
        """Find the subreddits nearest to the sum of `plus` less the sum of `minus`.

        Args:
            plus: The subreddits to add.
            minus: The subreddits to subtract.
            k: The number of results.
            offset: The number of results to skip, for paging.
            method: The embedding method.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.
            resamples: Refit `svd` on this many random halves of the users, and add the column
                `stability`. `Client` does not support this.

        Returns:
            The columns `subreddit`, `score` and `sensitive`, best first. `attrs["confidence"]`,
            from 0 to 0.99, estimates how reliable the top result is, whatever `offset` is.
        """
        request = requests.ResampledAnalogyRequest.from_parameters(
            plus=plus,
            minus=minus,
            k=k,
            offset=offset,
            method=method,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
            details=details,
            resamples=resamples,
        )
        columns = ["subreddit", "score", "sensitive"]
        if request.resamples:
            columns.append("stability")
        return self._query_frame(request, columns)

    def axis(
        self,
        left: NameOrNames,
        right: NameOrNames,
        *,
        expand: int = 0,
        include_adult: bool = False,
        details: bool = False,
        resamples: int = 0,
    ) -> "pd.DataFrame":
        """Score every subreddit on the axis between two poles.

        Args:
            left: The left pole of each pair of subreddits.
            right: The right pole of each pair.
            expand: Add similar pairs, up to this many pairs in total. `attrs["expansion"]` reports
                whether their agreement was above chance, and so whether they were used.
            include_adult: Include adult subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.
            resamples: Refit on this many random halves of the users, and add a 90% interval for
                `z` as the columns `low` and `high`. `Client` does not support this.

        Returns:
            The columns `subreddit`, `score`, `sensitive` and `z`, from the right pole to the left.
        """
        request = requests.ResampledAxisRequest.from_parameters(
            left=left,
            right=right,
            expand=expand,
            include_adult=include_adult,
            details=details,
            resamples=resamples,
        )
        columns = ["subreddit", "score", "sensitive", "z"]
        if request.resamples:
            columns += ["low", "high"]
        return self._query_frame(request, columns)

    def overlap(
        self,
        a: str,
        b: str,
        *,
        k: int = 10,
        offset: int = 0,
        include_adult: bool = False,
        include_sensitive: bool = False,
        details: bool = False,
    ) -> "pd.DataFrame":
        """Find the subreddits in which the users of both `a` and `b` are over-represented.

        Args:
            a: The first subreddit.
            b: The second subreddit.
            k: The number of results.
            offset: The number of results to skip, for paging.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit`, `score`, `shared_users`, `lift` and `sensitive`, best first.
            `attrs` has the `shared_users`, `jaccard` and `lift` of `a` and `b` themselves.
        """
        request = requests.OverlapRequest.from_parameters(
            a=a,
            b=b,
            k=k,
            offset=offset,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
            details=details,
        )
        columns = ("subreddit", "score", "shared_users", "lift", "sensitive")
        return self._query_frame(request, columns)

    def clusters(
        self, *, resolution: float | None = None, include_adult: bool = False
    ) -> "pd.DataFrame":
        """List the clusters of the map.

        Args:
            resolution: Recluster at this resolution. A higher value gives more, smaller clusters.
            include_adult: Include adult subreddits.

        Returns:
            The columns `cluster`, `name`, `size`, `members` and `label`, largest first.
        """
        request = requests.ClustersRequest.from_parameters(
            resolution=resolution, include_adult=include_adult
        )
        columns = ("cluster", "name", "size", "members", "label")
        return frames.build_frame(self._execute_request(request), columns)

    def search(
        self,
        q: str = "",
        *,
        k: int = 10,
        offset: int = 0,
        include_adult: bool = False,
        include_sensitive: bool = False,
        details: bool = False,
    ) -> "pd.DataFrame":
        """Find subreddits by name.

        Args:
            q: A substring of the name.
            k: The number of results.
            offset: The number of results to skip, for paging.
            include_adult: Include adult subreddits.
            include_sensitive: Include sensitive subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit` and `users`: the exact match, then prefix matches, then the
            rest. `attrs["suggestions"]` has the closest spellings if there is no exact match.
        """
        request = requests.SearchRequest.from_parameters(
            q=q,
            k=k,
            offset=offset,
            include_adult=include_adult,
            include_sensitive=include_sensitive,
            details=details,
        )
        return self._query_frame(request, ("subreddit", "users"))

    def map(self, *, include_adult: bool = False, details: bool = False) -> "pd.DataFrame":
        """Return the coordinates of the largest subreddits in two dimensions.

        Args:
            include_adult: Include adult subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit`, `users`, `x`, `y`, `cluster` and `sensitive`, largest first.
        """
        request = requests.MapRequest.from_parameters(include_adult=include_adult, details=details)
        columns = ("subreddit", "users", "x", "y", "cluster", "sensitive")
        return self._query_frame(request, columns)

    def subreddit(self, name: str, *, include_adult: bool = False) -> "pd.DataFrame":
        """Return the profile of a subreddit.

        Args:
            name: The name of the subreddit.
            include_adult: Allow adult subreddits in the cluster name and in spelling suggestions.

        Returns:
            One row, with the subreddit's counts, details, flags, keywords and cluster.
        """
        request = requests.SubredditRequest.from_parameters(
            subreddit=check_name(name, "name"), include_adult=include_adult
        )
        return frames.build_single_row_frame(self._execute_request(request))

    def user(
        self, name: str, *, include_adult: bool = False, details: bool = False
    ) -> "pd.DataFrame":
        """Return the profile of a user.

        Args:
            name: The name of the user.
            include_adult: Include adult subreddits.
            details: Add the columns `title`, `description`, `url`, `users` and `subscribers`.

        Returns:
            The columns `subreddit` and `count`, most active first. `attrs` has the user's
            `keywords` and graph `scores`.
        """
        request = requests.UserRequest.from_parameters(
            user=check_name(name, "name"), include_adult=include_adult, details=details
        )
        return self._query_frame(request, ("subreddit", "count"), rows_field="subreddits")

    def similar_users(self, name: str, *, k: int = 10) -> "pd.DataFrame":
        """Find the users whose activity is most similar to a user's, by cosine.

        Args:
            name: The name of the user.
            k: The number of results.

        Returns:
            The columns `user` and `score`, nearest first.
        """
        request = requests.SimilarUsersRequest.from_parameters(user=check_name(name, "name"), k=k)
        return frames.build_frame(self._execute_request(request), ("user", "score"))

    def status(self) -> "pd.DataFrame":
        """Return one row with the snapshot's counts, period, inputs and settings."""
        return frames.build_single_row_frame(self._execute_request(requests.StatusRequest()))

    def _query_frame(
        self, request: ListRequest, columns: Sequence[str], rows_field: str = "results"
    ) -> "pd.DataFrame":
        """Run `request`, and return the list `rows_field` with `columns` and any details."""
        response = self._execute_request(request)
        return frames.build_frame(response, columns, rows_field, request.details)

    def _recommend_single_query(self, query: Mapping[str, Any]) -> "pd.DataFrame":
        """Run `query` as a batch of one: only a batch takes weights, or both a user and likes."""
        request = _build_batch_request([query])
        return frames.build_frame(
            unwrap_single_result(self._execute_request(request)),
            RECOMMENDATION_COLUMNS,
            include_details=request.queries[0].details,
        )


def _build_batch_request(queries: Iterable[Mapping[str, Any]]) -> requests.BatchRequest:
    """Validate `queries` as one batch, where a value of None selects the default."""
    # A value of the wrong type is passed on unchanged, for the request model to reject.
    if isinstance(queries, Iterable):
        queries = [
            requests.BatchQuery.drop_null_fields(query) if isinstance(query, Mapping) else query
            for query in queries
        ]
    return requests.BatchRequest.from_parameters(queries=queries)


def check_name(name: object, parameter: str) -> str:
    """Return `name`. Raises `BadQuestion`, naming `parameter`, unless it is a string."""
    if not isinstance(name, str):
        raise BadQuestion(f"{parameter}: takes a string, not {name!r}")
    return name


def _is_empty(likes: Likes) -> bool:
    """Return whether `likes` is None or has length 0. A pandas Series has no truth value."""
    return likes is None or (isinstance(likes, Sized) and len(likes) == 0)
