"""`write_dump`: the format, determinism and ground truth of simulated dumps."""

import json
import sys
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from subatlas.simulator import list_team_analogies, write_dump

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMMENT_COUNT = 15_000
SVD_DIMENSIONS = 30


@pytest.fixture(scope="module")
def dump_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "RC_2023.jsonl"
    write_dump(path, COMMENT_COUNT)
    return path


@pytest.fixture(scope="module")
def public_comments(dump_path):
    """The dump's comments, excluding those on profile pages."""
    return pl.read_ndjson(dump_path).filter(subreddit_type="public")


def test_records_have_unique_ids_special_authors_and_realistic_size(dump_path):
    records = [json.loads(line) for line in dump_path.read_bytes().splitlines()]
    assert len({record["id"] for record in records}) == len(records) == COMMENT_COUNT
    assert {"[deleted]", "AutoModerator"} < {record["author"] for record in records}
    assert 600 < dump_path.stat().st_size / COMMENT_COUNT < 750


@pytest.mark.parametrize(("seed", "is_identical"), [(0, True), (1, False)])
def test_seed_determines_output_bytes(dump_path, tmp_path, seed, is_identical):
    write_dump(tmp_path / "second", COMMENT_COUNT, seed)
    assert ((tmp_path / "second").read_bytes() == dump_path.read_bytes()) is is_identical


def test_zst_output_has_same_lines_and_requires_2_gib_window(dump_path, tmp_path):
    write_dump(tmp_path / "RC.zst", COMMENT_COUNT)
    compressed = (tmp_path / "RC.zst").read_bytes()

    def decompress_dump(window_log):
        options = {zstd.DecompressionParameter.window_log_max: window_log}
        return zstd.decompress(compressed, options=options)

    assert decompress_dump(window_log=31) == dump_path.read_bytes()
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        decompress_dump(window_log=30)


def test_timestamps_are_sorted_and_span_2023(dump_path):
    times = pl.read_ndjson(dump_path)["created_utc"]
    assert times.is_sorted()
    assert f"{datetime.fromtimestamp(times[0], UTC):%F}" == "2023-01-01"
    assert f"{datetime.fromtimestamp(times[-1], UTC):%F}" == "2023-12-31"


def test_parent_precedes_reply_in_same_thread(tmp_path, monkeypatch):
    monkeypatch.setattr("subatlas.simulator.comments.COMMENTS_PER_CHUNK", 2_000)
    write_dump(tmp_path / "chunked", 5_000)
    thread_by_id = {}
    reply_count = 0
    for comment in pl.read_ndjson(tmp_path / "chunked").iter_rows(named=True):
        thread = comment["subreddit"], comment["link_id"]
        if comment["parent_id"] != comment["link_id"]:
            assert thread_by_id[comment["parent_id"]] == thread
            reply_count += 1
        thread_by_id[f"t1_{comment['id']}"] = thread
    assert len(thread_by_id) == 5_000
    assert reply_count > 2_000


def test_topic_word_occurs_only_in_subreddits_of_topic(public_comments):
    matching_comments = public_comments.filter(pl.col("body").str.contains(r"\bdunk\b"))
    nba_teams = {team for league, _, team in list_team_analogies() if league == "nba"}
    assert set(matching_comments["subreddit"]) == {"nba"} | nba_teams


def test_svd_recovers_team_from_league_plus_city(public_comments):
    user_subreddits = (
        public_comments.filter(~pl.col("author").is_in(["[deleted]", "AutoModerator"]))
        .pivot("subreddit", index="author", values="id", aggregate_function="len")
        .drop("author")
        .fill_null(0)
    )
    log_counts = np.log1p(user_subreddits.to_numpy())
    _, singular_values, right_vectors = np.linalg.svd(log_counts, full_matrices=False)
    vectors = right_vectors[:SVD_DIMENSIONS].T * singular_values[:SVD_DIMENSIONS]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vector_by_name = dict(zip(user_subreddits.columns, vectors, strict=True))

    def solve_analogy(league, city):
        query_vector = vector_by_name[league] + vector_by_name[city]
        candidates = vector_by_name.keys() - {league, city}
        return max(candidates, key=lambda name: vector_by_name[name] @ query_vector)

    assert solve_analogy("nba", "chicago") == "chicagobulls"
    hits = [solve_analogy(league, city) == team for league, city, team in list_team_analogies()]
    assert np.mean(hits) > 0.8


@pytest.mark.parametrize(("user_count", "subreddit_count"), [(1, 1), (50, 10), (2_000, 400)])
def test_dump_has_requested_user_and_subreddit_counts(tmp_path, user_count, subreddit_count):
    write_dump(tmp_path / "dump", 20_000, users=user_count, subreddits=subreddit_count)
    comments = pl.read_ndjson(tmp_path / "dump")
    subreddits = comments.filter(subreddit_type="public")["subreddit"]
    authors = set(comments["author"]) - {"[deleted]", "AutoModerator"}
    assert 0.8 * user_count <= len(authors) <= user_count
    assert 0.8 * subreddit_count <= subreddits.n_unique() <= subreddit_count


@pytest.mark.parametrize("comment_count", [0, 1, 2])
def test_dump_supports_zero_to_two_comments(tmp_path, comment_count):
    write_dump(tmp_path / "dump", comment_count)
    assert len((tmp_path / "dump").read_bytes().splitlines()) == comment_count


def test_zero_users_raises_value_error(tmp_path):
    with pytest.raises(ValueError, match=r"users >= 1 .* users=0"):
        write_dump(tmp_path / "dump", 10, users=0)
