"""Factories for small test data sets, and for stores and atlases built from them."""

import json
from collections.abc import Iterable
from pathlib import Path

from subatlas import Local
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.query import requests
from subatlas.query.atlas import Atlas
from subatlas.query.batch_results import unwrap_single_result
from subatlas.settings import Settings
from subatlas_loaders.store.ingest import ingest_files

BAKING_SUBREDDITS = ("baking", "bread", "pastry", "sourdough")
RACING_SUBREDDITS = ("formula1", "karting", "nascar", "rally")
FIRST_DAY_UNIX_TIME = 1_672_531_200  # 2023-01-01
SECONDS_PER_DAY = 86_400


class AtlasWrapper:
    """Wraps an `Atlas` with the method names of the Python API, but returns response dicts.

    The constructor takes the arguments of `Atlas`. Each query method builds a request from its
    arguments and calls the public method of `atlas`. Other attributes are those of `atlas`.
    """

    def __init__(self, *arguments, **options):
        self.atlas = Atlas(*arguments, **options)
        # These return no response dict, so they are those of the Python API.
        self._local = Local(self.atlas)
        self.activity = self._local.activity
        self.bots = self._local.bots
        self.export = self._local.export
        self.publish = self._local.publish

    def __getattr__(self, name):
        return getattr(self.atlas, name)

    def recommend(self, user, likes=None, **options):
        if likes:
            return self._recommend_single_query(user=user, likes=likes, **options)
        return self.atlas.recommend_for_user(
            requests.UserRecommendationRequest.from_parameters(user=user, **options)
        )

    def recommend_for(self, subreddits=(), **options):
        if isinstance(subreddits, dict) or not subreddits:
            return self._recommend_single_query(likes=subreddits, **options)
        request = requests.NewcomerRecommendationRequest.from_parameters(
            subreddit=subreddits, **options
        )
        return self.atlas.recommend_for_newcomer(request)

    def similar_users(self, user, **options):
        return self.atlas.find_similar_users(
            requests.SimilarUsersRequest.from_parameters(user=user, **options)
        )

    def similar(self, subreddit, **options):
        request = requests.SimilarSubredditsRequest.from_parameters(subreddit=subreddit, **options)
        return self.atlas.find_similar_subreddits(request)

    def analogy(self, plus, minus=None, **options):
        request = requests.ResampledAnalogyRequest.from_parameters(
            plus=plus, minus=minus, **options
        )
        return self.atlas.solve_analogy(request)

    def axis(self, left, right, **options):
        request = requests.ResampledAxisRequest.from_parameters(left=left, right=right, **options)
        return self.atlas.compute_axis(request)

    def overlap(self, a, b, **options):
        return self.atlas.compute_overlap(
            requests.OverlapRequest.from_parameters(a=a, b=b, **options)
        )

    def search(self, q, **options):
        return self.atlas.search_subreddits(requests.SearchRequest.from_parameters(q=q, **options))

    def topic(self, q, **options):
        return self.atlas.search_topic(requests.TopicRequest.from_parameters(q=q, **options))

    def subreddit(self, name, **options):
        return self.atlas.get_subreddit(
            requests.SubredditRequest.from_parameters(subreddit=name, **options)
        )

    def user(self, name, **options):
        return self.atlas.get_user(requests.UserRequest.from_parameters(user=name, **options))

    def map(self, **options):
        return self.atlas.get_map(requests.MapRequest.from_parameters(**options))

    def clusters(self, **options):
        return self.atlas.list_clusters(requests.ClustersRequest.from_parameters(**options))

    def status(self):
        return self.atlas.get_status(requests.StatusRequest())

    def compare(self, subreddit, split_at, **options):
        """Return the comparison with the gained and lost neighbours together in `results`."""
        frame = self._local.compare(subreddit, split_at, **options)
        return {**frame.attrs, "results": frame.to_dict("records")}

    def timeline(self, subreddit, every="month", **options):
        from subatlas.studies.timeline import compute_timeline as run_timeline_study

        request = requests.TimelineRequest.from_parameters(every=every, **options)
        return run_timeline_study(self.atlas, subreddit, request)

    def _recommend_single_query(self, **query):
        request = requests.BatchRequest.from_parameters(queries=[query])
        return unwrap_single_result(self.atlas.recommend_batch(request))


def make_count_table(rows: Iterable[tuple[str, str, int]]) -> str:
    """Return the text of a CSV count table with the (author, subreddit, count) `rows`."""
    lines = (f"{author},{subreddit},{count}\n" for author, subreddit, count in rows)
    return "author,subreddit,count\n" + "".join(lines)


def make_two_clusters_table() -> str:
    """Return a count table of two disjoint clusters: 15 baking users and 25 racing users.

    Each user is in all four subreddits of their cluster. One more user, ada, is in every baking
    subreddit except sourdough, which is therefore her expected recommendation.
    """
    rows = [
        (f"baker{index}", subreddit, 12) for index in range(15) for subreddit in BAKING_SUBREDDITS
    ]
    rows += [
        (f"racer{index}", subreddit, 12) for index in range(25) for subreddit in RACING_SUBREDDITS
    ]
    rows += [("ada", subreddit, 12) for subreddit in BAKING_SUBREDDITS[:-1]]
    return make_count_table(rows)


def make_comment_line(id, author, parent=None, subreddit="nba", day=0, **fields) -> str:
    """Return a comment as one line of a Reddit dump.

    `parent` is the id of the parent comment, or None for a top-level comment. `day` counts from
    2023-01-01. `fields` add to or replace the keys of the record.
    """
    record = {
        "id": id,
        "author": author,
        "subreddit": subreddit,
        "link_id": "t3_post",
        "parent_id": f"t1_{parent}" if parent else "t3_post",
        "created_utc": FIRST_DAY_UNIX_TIME + SECONDS_PER_DAY * day,
        "score": 1,
        "body": "",
    }
    return json.dumps(record | fields) + "\n"


def create_test_store(directory: Path, *inputs: str | Path) -> Path:
    """Ingest `inputs` into `directory`/data and return that path. A string is a file's content."""
    directory.mkdir(exist_ok=True)
    data_directory = directory / "data"
    for index, path_or_text in enumerate(inputs):
        if isinstance(path_or_text, Path):
            input_path = path_or_text
        else:
            input_path = directory / f"input-{index}"
            input_path.write_text(path_or_text)
        assert ingest_files([input_path], data_directory).failures == []
    return data_directory


def build_test_atlas(
    directory: Path, *inputs: str | Path, plan=None, **setting_values
) -> AtlasWrapper:
    """Ingest `inputs` under `directory`, build with `plan` and `setting_values`, and open it."""
    settings = Settings(data=create_test_store(directory, *inputs), **setting_values)
    return AtlasWrapper(build_snapshot(settings, plan or BuildPlan()), settings=settings)


def get_result_names(response) -> list[str]:
    """Return the subreddit names in the `results` of `response`."""
    return [result["subreddit"] for result in response["results"]]
