"""Events change the next list, and `build` and `update` count each of them once."""

import numpy as np
import pytest

import subatlas
from subatlas.errors import UnknownName, Unsupported
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.update import update_snapshot
from subatlas.settings import Settings
from subatlas.snapshot.sections import Activity
from tests.support.factories import create_test_store, make_comment_line, make_two_clusters_table


def make_events(user, **subreddits_by_type):
    return [
        {"user": user, "subreddit": subreddit, "type": event_type}
        for event_type, subreddits in subreddits_by_type.items()
        for subreddit in subreddits.split()
    ]


def get_counts(local, user) -> dict[str, int]:
    return dict(local.user(user)[["subreddit", "count"]].to_numpy())


@pytest.fixture
def local(simulated_atlas, tmp_path):
    """The simulated snapshot, with an empty event log of its own."""
    return subatlas.open(simulated_atlas.snapshot.directory, data=tmp_path)


def test_new_user_equals_a_newcomer_with_those_likes_and_dislikes(local):
    local.record_events(make_events("newbie", join="nba chicago", visit="NBA", dismiss="nfl"))
    expected = local.recommend_for({"nba": 6, "chicago": 5}, dislike="nfl")
    assert local.recommend("newbie").equals(expected)
    assert local.clear_events("newbie")["deleted"] == 4
    with pytest.raises(UnknownName):
        local.recommend("newbie")


@pytest.mark.parametrize("model", ["hybrid", "popularity", "jaccard", "knn", "network"])
def test_dismissed_subreddit_never_returns(local, model):
    user = local.atlas.snapshot.users.get_name(0)
    top_name = local.recommend(user, model=model).subreddit[0]
    local.record_events(make_events(user, dismiss=top_name, join=top_name, leave=top_name))
    assert top_name not in set(local.recommend(user, model=model, k=1000).subreddit)


def test_leave_removes_a_stored_membership(local):
    user = local.atlas.snapshot.users.get_name(0)
    counts = get_counts(local, user)
    left_name = local.recommend(user).because[0][0]
    local.record_events(make_events(user, leave=left_name))
    del counts[left_name]
    assert get_counts(local, user) == counts
    assert left_name not in set(local.recommend(user).because.explode())


def test_join_moves_the_busiest_users_list(local):
    snapshot = local.atlas.snapshot
    user_row = np.diff(snapshot.open_section(Activity).counts.indptr).argmax()
    user = snapshot.users.get_name(user_row)
    names_before = list(local.recommend(user, k=1000).subreddit)
    joined_name = names_before[-1]
    neighbours = set(local.similar(joined_name, k=5).subreddit)
    local.record_events(make_events(user, join=joined_name))
    names_after = local.recommend(user).subreddit
    assert len(neighbours & set(names_after)) > len(neighbours & set(names_before[:10]))


def test_snapshot_outside_a_data_directory_takes_no_events(simulated_atlas, tmp_path):
    (tmp_path / "copy").mkdir()
    for path in simulated_atlas.snapshot.directory.iterdir():
        (tmp_path / "copy" / path.name).symlink_to(path)
    with pytest.raises(Unsupported, match="data=DIRECTORY"):
        subatlas.open(tmp_path / "copy").record_events(make_events("ada", join="nba"))


@pytest.mark.parametrize("weight_by", ["count", "score"])
@pytest.mark.parametrize("first_step", ["build", "update"])
def test_build_and_update_count_each_event_once(tmp_path, first_step, weight_by):
    data_directory = create_test_store(tmp_path, make_two_clusters_table())
    settings = Settings(data=data_directory, weight_by=weight_by)
    plan = BuildPlan(only=["popularity"])
    steps = {
        "build": lambda: build_snapshot(settings, plan),
        "update": lambda: update_snapshot(settings),
    }
    local = subatlas.open(steps["build"]())
    local.record_events(make_events("ada", visit="bread bread", join="Scones", leave="pastry"))
    local.record_events(make_events("Newbie", join="rally"))
    assert get_counts(local, "ada") == {"baking": 12, "bread": 14}

    local = subatlas.open(steps[first_step]())
    expected_counts = {"baking": 12, "bread": 14, "Scones": 5}
    assert get_counts(local, "ada") == expected_counts
    matrix, users, subreddits = local.activity()
    assert matrix[users.index("Newbie"), subreddits.index("rally")] == 5
    assert matrix[users.index("ada")].sum() == 31
    assert local.subreddit("pastry").users[0] == 15
    assert local.status().last_day[0] is None
    assert update_snapshot(settings) is None

    local.record_events(make_events("ada", visit="bread"))
    local.clear_events("newbie")
    for current in (local, subatlas.open(steps["update"]())):
        assert get_counts(current, "ada") == expected_counts | {"bread": 15}
    assert get_counts(local, "Newbie") == {}

    local.clear_events("ada")
    local = subatlas.open(steps["update"]())
    assert get_counts(local, "ada") == {"baking": 12, "bread": 12, "pastry": 12}


def test_event_outside_the_builds_period_still_counts_once(tmp_path):
    comments = "".join(make_comment_line(f"c{day}", "ada", day=day) for day in range(3))
    data_directory = create_test_store(tmp_path, comments)
    local = subatlas.build(data_directory, only="popularity", progress=False)
    local.record_events(make_events("ada", join="nba"))
    for until in ("2024-01-01", None):
        local = subatlas.build(data_directory, only="popularity", until=until, progress=False)
        assert get_counts(local, "ada") == {"nba": 8}
        assert local.status().comments[0] == 3


def test_forget_erases_events_that_a_snapshot_learned(tmp_path):
    data_directory = create_test_store(tmp_path, make_two_clusters_table())
    local = subatlas.build(data_directory, only="popularity", progress=False)
    local.record_events(make_events("secret_name", join="rally") + make_events("ada", join="rally"))
    update_snapshot(Settings(data=data_directory))
    local.forget("secret_name")
    files = [path for path in data_directory.rglob("*") if path.is_file()]
    assert [path for path in files if b"secret_name" in path.read_bytes()] == []
    local = subatlas.open(data_directory)
    assert get_counts(local, "ada")["rally"] == 5
    assert local.status()[["events", "pending_erasures"]].to_numpy().tolist() == [[1, 0]]
