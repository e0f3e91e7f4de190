"""Recommendation options, batches, and the limits on a request's cost."""

import json
from threading import Event, Thread
from typing import get_args

import numpy as np
import pytest

from subatlas import BadQuestion, Unsupported
from subatlas.choices import ModelName
from subatlas.models.recommenders.hybrid.diversity import NO_DECAYS, SizeDecay, rerank_mmr
from subatlas.query.atlas import Atlas
from tests.support.factories import (
    BAKING_SUBREDDITS,
    RACING_SUBREDDITS,
    build_test_atlas,
    get_result_names,
    make_comment_line,
)
from tests.support.servers import create_test_client


@pytest.fixture(scope="module")
def user_name(simulated_atlas):
    return simulated_atlas.snapshot.users.get_name(7)


def post_batch(client, *queries):
    """Send `queries` as one batch, which must succeed, and return its entries."""
    response = client.post("/recommendations", json={"queries": queries})
    assert response.status_code == 200, response.text
    return response.json()["answers"]


@pytest.mark.parametrize("model", get_args(ModelName))
def test_novelty_gradually_removes_most_popular_subreddits(simulated_atlas, model):
    most_popular = set(simulated_atlas.snapshot.subreddits.all_names[:50])
    user_names = simulated_atlas.snapshot.users.get_names(np.arange(40))

    def count_popular_results(novelty):
        responses = (
            simulated_atlas.recommend(name, novelty=novelty, model=model) for name in user_names
        )
        return sum(
            len(most_popular.intersection(get_result_names(response))) for response in responses
        )

    counts = [count_popular_results(novelty) for novelty in (0, 0.5, 1)]
    assert counts[0] >= counts[1] >= counts[2] == 0
    assert counts[0] > 0
    if model == "hybrid":
        assert counts[0] > counts[1] > 0


@pytest.mark.parametrize("novelty", [0, 0.7])
@pytest.mark.parametrize("page_size", [10, 90])
def test_two_pages_equal_one_longer_list(simulated_atlas, user_name, novelty, page_size):
    def get_results(k, offset):
        return simulated_atlas.recommend(user_name, k=k, offset=offset, novelty=novelty)["results"]

    both_pages = get_results(page_size, offset=0) + get_results(page_size, offset=page_size)
    assert both_pages == get_results(2 * page_size, offset=0)
    scores = [result["score"] for result in both_pages]
    assert scores == sorted(scores, reverse=True)


def test_dislike_demotes_similar_subreddits_and_exclude_does_not(two_clusters_atlas):
    names_with_exclude = get_result_names(two_clusters_atlas.recommend_for([], exclude=["rally"]))
    names_with_dislike = get_result_names(two_clusters_atlas.recommend_for([], dislike=["rally"]))
    assert "rally" not in names_with_exclude + names_with_dislike
    assert names_with_exclude[0] in RACING_SUBREDDITS
    assert set(names_with_dislike[:4]) == set(BAKING_SUBREDDITS)


def test_dislike_keeps_what_a_like_explains_equally_well(two_clusters_atlas):
    response = two_clusters_atlas.recommend_for(["formula1"], dislike=["rally"], k=2)
    assert set(get_result_names(response)) == {"karting", "nascar"}
    assert not any(result.get("filler") for result in response["results"])


@pytest.mark.parametrize("model", ["hybrid", "popularity", "jaccard", "knn"])
def test_user_count_range_limits_results(two_clusters_atlas, model):
    def recommend(**options):
        return set(get_result_names(two_clusters_atlas.recommend("ada", model=model, **options)))

    # The racing subreddits have 25 users, and sourdough has 15.
    assert recommend(min_users=25) == set(RACING_SUBREDDITS)
    assert recommend(max_users=24) == recommend(min_users=15, max_users=15) == {"sourdough"}


def test_unknown_user_with_likes_is_a_newcomer(client):
    with_user, without_user, without_likes = post_batch(
        client, {"user": "nobody", "likes": ["nba"]}, {"likes": ["nba"]}, {"user": "nobody"}
    )
    assert with_user == without_user
    assert without_likes["status"] == 404


def test_like_weights_decide_first_result(two_clusters_atlas):
    assert (
        get_result_names(two_clusters_atlas.recommend_for({"baking": 500, "rally": 1}))[0]
        in BAKING_SUBREDDITS
    )
    assert (
        get_result_names(two_clusters_atlas.recommend_for({"baking": 1, "rally": 500}))[0]
        in RACING_SUBREDDITS
    )


@pytest.mark.parametrize("weight", [0, -1, float("nan"), float("inf"), "much"])
def test_invalid_like_weight_is_rejected(two_clusters_atlas, weight):
    with pytest.raises(BadQuestion, match="baking"):
        two_clusters_atlas.recommend_for({"baking": weight})


def test_likes_are_added_to_user_activity(two_clusters_atlas):
    user_response = two_clusters_atlas.recommend("ada", likes={"bread": 3, "rally": 40})
    summed_likes = {"baking": 12, "bread": 15, "pastry": 12, "rally": 40}
    assert user_response["results"] == two_clusters_atlas.recommend_for(summed_likes)["results"]
    assert "rally" not in get_result_names(user_response)


def test_active_since_excludes_inactive_subreddits_even_as_filler(tmp_path, two_clusters_atlas):
    day_by_subreddit = {"liked": 0, "inactive": 1, "active": 30}
    dump = "".join(
        make_comment_line(f"{subreddit}{index}", f"user{index}", subreddit=subreddit, day=day)
        for subreddit, day in day_by_subreddit.items()
        for index in range(6)
    )
    atlas = build_test_atlas(tmp_path, dump)
    since_day_1 = atlas.recommend_for("liked", active_since="2023-01-02")
    assert set(get_result_names(since_day_1)) == {"inactive", "active"}
    assert get_result_names(atlas.recommend_for("liked", active_since="2023-01-03")) == ["active"]
    with pytest.raises(Unsupported, match="needs dates"):
        two_clusters_atlas.recommend("ada", active_since="2023-01-01")


def test_batch_matches_single_requests_and_isolates_failures(client, user_name):
    user_result, failed_result, newcomer_result, starter_result = post_batch(
        client,
        {"user": user_name, "k": 7, "novelty": 0.5},
        {"user": "nobody-at-all"},
        {"likes": ["nba", "nowhere"], "dislike": ["nfl"]},
        {},
    )
    user_body = client.get(f"/users/{user_name}/recommendations?k=7&novelty=0.5").json()
    assert user_result["results"] == user_body["results"]
    assert "results" not in failed_result
    assert "nobody-at-all" in failed_result["detail"]
    newcomer_body = client.get("/recommendations?subreddit=nba&dislike=nfl").json()
    assert newcomer_result["results"] == newcomer_body["results"]
    assert newcomer_result["unknown"] == ["nowhere"]
    assert len(set(get_result_names(starter_result))) == 10


def test_starter_list_covers_both_clusters(two_clusters_atlas):
    first_name, second_name = get_result_names(two_clusters_atlas.recommend_for([], k=2))
    assert first_name in RACING_SUBREDDITS
    assert second_name in BAKING_SUBREDDITS


def test_diversity_reranking_discounts_similar_subreddits():
    # The first three subreddits are identical. Cosines are quantised, with 127 for 1.
    cosines = np.eye(4, dtype=np.int8) * 127
    cosines[:3, :3] = 127
    cosines.flags.writeable = False
    subreddit_rows = np.arange(4, dtype=np.int32)
    scores = np.array([0.4, 0.3, 0.2, 0.1], np.float32)
    assert rerank_mmr(subreddit_rows, scores, cosines, 0.0, NO_DECAYS, 4)[0].tolist() == [
        0,
        1,
        2,
        3,
    ]
    indices, discounted_scores = rerank_mmr(subreddit_rows, scores, cosines, 1.0, NO_DECAYS, 4)
    assert indices.tolist() == [0, 1, 3, 2]
    assert discounted_scores == pytest.approx([0.4, 0.3 / (1 + 0.5**2), 0.1, 0.2 / (1 + 1.5**2)])


def test_novelty_prefers_smaller_subreddits_further_down_the_list():
    user_counts = np.array([10**8] * 11 + [10], np.int32)
    subreddit_rows = np.arange(12, dtype=np.int32)
    decays = SizeDecay(user_counts).compute_decays(subreddit_rows, novelty=1, history_size=10**6)
    scores = np.array([1] * 11 + [0.25], np.float32)
    cosines = np.zeros((0, 0), np.int8)
    # A large subreddit loses a factor of 1e7 ** (0.3 / 9) = 1.7 for each result, so the small one
    # leads after three results.
    indices, _ = rerank_mmr(subreddit_rows, scores, cosines, 0.0, decays, 5)
    assert indices.tolist() == [0, 1, 2, 11, 3]
    # With one subreddit in the history, that factor is 1e7 ** (1.3 / 9) = 10.
    decays = SizeDecay(user_counts).compute_decays(subreddit_rows, novelty=1, history_size=1)
    assert rerank_mmr(subreddit_rows, scores, cosines, 0.0, decays, 3)[0].tolist() == [0, 11, 1]


@pytest.mark.parametrize("novelty", [0, 1])
def test_every_result_except_filler_has_liked_reason(simulated_atlas, novelty):
    likes = ["nba", "chicago"]
    for result in simulated_atlas.recommend_for(likes, k=200, novelty=novelty)["results"]:
        assert set(result["because"]) <= set(likes)
        assert bool(result["because"]) != result.get("filler", False)


def test_cli_options_match_request_options(run_cli, simulated_atlas, user_name):
    options = ["--subreddit=nba=50", "--novelty=0.5", "--dislike=nfl", "--offset=2", "--json"]
    result = run_cli(
        "recommend", user_name, *options, "--snapshot", simulated_atlas.snapshot.directory
    )
    expected = simulated_atlas.recommend(
        user_name, likes={"nba": 50}, novelty=0.5, dislike="nfl", offset=2
    )
    assert json.loads(result.out)["results"] == expected["results"]


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_message"),
    [
        ({"queries": [{}] * 1001}, 422, "1,000"),
        ({"queries": [{"k": 1000}] * 101}, 422, "100,000 results"),
        ({"queries": [{"novelty": 2}]}, 422, "queries.0.novelty"),
        ({"queries": [{"like": ["nba"]}]}, 422, "`likes`"),
        ({"queries": [{"user": "x" * 2**20}]}, 413, "1 MiB"),
    ],
)
def test_invalid_batch_is_rejected_with_cause(client, body, expected_status, expected_message):
    response = client.post("/recommendations", json=body)
    assert response.status_code == expected_status
    assert expected_message in response.json()["detail"]


def test_chunked_body_has_same_size_limit(client):
    chunks = (b" " * 2**16 for _ in range(17))  # 64 KiB over the limit
    headers = {"content-type": "application/json"}
    assert client.post("/recommendations", content=chunks, headers=headers).status_code == 413


def test_slow_request_does_not_block_other_requests(two_clusters_atlas, monkeypatch):
    started = Event()
    released = Event()

    def wait_for_release(atlas, request):
        started.set()
        assert released.wait(30)
        return {}

    with create_test_client(two_clusters_atlas) as client:
        monkeypatch.setattr(Atlas, "recommend_for_newcomer", wait_for_release)
        slow_thread = Thread(target=client.get, args=["/recommendations?subreddit=bread&k=1000"])
        slow_thread.start()
        assert started.wait(30)
        other_responses = [
            client.get(path) for path in ("/healthz", "/status", "/users/ada/recommendations")
        ]
        assert slow_thread.is_alive()
        released.set()
        slow_thread.join()
    assert [response.status_code for response in other_responses] == [200] * 3


def test_like_parameter_suggests_subreddit_not_dislike(client):
    assert "`subreddit`" in client.get("/recommendations?like=nba").json()["detail"]
