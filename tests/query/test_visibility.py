"""The visibility of adult, sensitive, blocked and small subreddits, and of incomplete snapshots."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from subatlas.errors import NoSnapshot, UnknownName, Unsupported
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from tests.support.factories import (
    BAKING_SUBREDDITS,
    AtlasWrapper,
    build_test_atlas,
    create_test_store,
    get_result_names,
    make_comment_line,
    make_count_table,
    make_two_clusters_table,
)
from tests.support.servers import create_test_client

CATALOGUED_SUBREDDITS = ("opiates", "heroin", "cocaine")
# nodding shares its users with the catalogued subreddits, and rally is quarantined.
SENSITIVE_SUBREDDITS = {*CATALOGUED_SUBREDDITS, "nodding", "rally"}
ADULT_SUBREDDITS = ("nsfw_knots", "KnotsGoneWild", "knothentai", "watchknotpeopledie")


def make_cluster_table(subreddits, user_prefix, user_count=12) -> str:
    """Return a count table in which `user_count` users are each in all of `subreddits`."""
    return make_count_table(
        (f"{user_prefix}{index}", name, 12) for index in range(user_count) for name in subreddits
    )


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    drug_cluster = [*CATALOGUED_SUBREDDITS, "nodding", "knotrecovery", "stopdrinking"]
    inputs = (
        make_two_clusters_table(),
        make_cluster_table(drug_cluster, "user"),
        make_cluster_table([*ADULT_SUBREDDITS, "knots"], "owl"),
        make_cluster_table(["breadsecret"], "baker", user_count=1),
        make_cluster_table(["nsfw_knots", "baking"], "both", user_count=1),
        json.dumps({"display_name": "rally", "over18": False, "quarantine": True}) + "\n",
        json.dumps({"display_name": "knots", "over18": False}) + "\n",
    )
    return build_test_atlas(tmp_path_factory.mktemp("visibility"), *inputs)


def open_with_settings(atlas, **setting_values) -> AtlasWrapper:
    """Open the snapshot of `atlas` again, with `setting_values`."""
    return AtlasWrapper(atlas.snapshot.directory, settings=Settings(**setting_values))


def test_sensitive_flag_uses_catalogue_quarantine_and_propagation_except_for_support(atlas):
    sensitive_names = atlas.snapshot.subreddits.get_names(atlas.visibility.sensitive_mask)
    assert set(sensitive_names) == SENSITIVE_SUBREDDITS


@pytest.mark.parametrize("model", ["hybrid", "popularity", "jaccard", "knn"])
def test_sensitive_subreddits_are_recommended_only_with_include_sensitive(atlas, model):
    def get_recommended_names(**options):
        return set(
            get_result_names(atlas.recommend_for(["knotrecovery"], model=model, k=50, **options))
        )

    assert not get_recommended_names() & SENSITIVE_SUBREDDITS
    assert get_recommended_names(include_sensitive=True) >= SENSITIVE_SUBREDDITS


def test_descriptive_queries_flag_sensitive_subreddits(atlas):
    for response in (
        atlas.similar("knotrecovery", include_sensitive=True),
        atlas.analogy(["knotrecovery"], include_sensitive=True),
        atlas.axis(["baking"], ["nascar"]),
        atlas.map(),
    ):
        flags = {result["subreddit"]: result.get("sensitive") for result in response["results"]}
        assert flags["opiates"] is True
        assert flags["stopdrinking"] is None


def test_neighbours_and_analogies_hold_back_sensitive_subreddits(atlas):
    for response in (atlas.similar("knotrecovery"), atlas.analogy(["knotrecovery"])):
        assert get_result_names(response) == ["stopdrinking"]
        assert response["held_back"] == len([*CATALOGUED_SUBREDDITS, "nodding"])


def test_small_neighbour_is_hidden_and_not_counted_as_held_back(atlas):
    assert "breadsecret" in get_result_names(
        open_with_settings(atlas, min_audience=1).similar("bread", k=50)
    )
    response = open_with_settings(atlas, min_audience=2).similar("bread", k=50)
    assert "breadsecret" not in get_result_names(response)
    assert response["held_back"] == 0


def test_search_omits_small_adult_and_sensitive_subreddits(atlas):
    assert get_result_names(atlas.search("bread")) == ["bread"]
    assert get_result_names(atlas.search("breadsecret")) == ["breadsecret"]
    assert "breadsecret" not in atlas.search("breadsecrt")["suggestions"]
    assert get_result_names(atlas.search("watch")) == []
    assert atlas.search("watch")["held_back"] == 1
    assert get_result_names(atlas.search("opi")) == []
    assert get_result_names(atlas.search("opi", include_sensitive=True)) == ["opiates"]


def test_responses_report_held_back_results_and_reasons(atlas):
    assert atlas.similar("knots")["held_back"] == len(ADULT_SUBREDDITS)
    assert atlas.similar("knots", include_adult=True)["held_back"] == 0
    user_results = atlas.recommend("both0", model="jaccard")["results"]
    knots_result = next(result for result in user_results if result["subreddit"] == "knots")
    assert knots_result["because"] == []
    assert knots_result["reasons_held_back"] is True
    # An adult subreddit that the request names is not hidden.
    newcomer_result = atlas.recommend_for(["nsfw_knots"], model="jaccard")["results"][0]
    assert newcomer_result["because"] == ["nsfw_knots"]
    assert "reasons_held_back" not in newcomer_result


def test_mostly_hidden_cluster_is_unnamed(atlas):
    assert atlas.subreddit("knots")["cluster"]["name"] == "Other"
    assert "knot" in atlas.subreddit("knots", include_adult=True)["cluster"]["name"].lower()


def test_visibility_settings_apply_without_rebuild(atlas):
    assert get_result_names(atlas.recommend("ada"))[0] == "sourdough"
    for setting in ("blocked", "adult", "sensitive"):
        reopened_atlas = open_with_settings(atlas, **{setting: ("r/Sourdough",)})
        assert "sourdough" not in get_result_names(reopened_atlas.recommend("ada"))
    assert "rally" in get_result_names(
        open_with_settings(atlas, not_sensitive=("rally",)).recommend("ada")
    )


def test_blocked_subreddit_is_absent_from_responses_and_exports(
    atlas, run_cli, monkeypatch, tmp_path
):
    reopened_atlas = open_with_settings(atlas, blocked=("pastry",))
    with pytest.raises(UnknownName):
        reopened_atlas.subreddit("pastry", include_adult=True)
    responses = [
        reopened_atlas.user("ada", include_adult=True),
        reopened_atlas.recommend("ada", include_adult=True, include_sensitive=True),
        reopened_atlas.similar("bread"),
        reopened_atlas.map(),
        reopened_atlas.search("pastr"),
    ]
    assert "pastry" not in json.dumps(responses)

    monkeypatch.setenv("SUBATLAS_BLOCKED", "pastry")
    command_by_file_name = {
        "subreddits.csv": ("export", "subreddits"),
        "activity.csv": ("export", "activity"),
        "cooccurrence.csv": ("export", "cooccurrence"),
        "vectors.txt": ("export", "vectors"),
        "graph.xml": ("export", "graph"),
        "report.html": ("report",),
    }
    for file_name, command in command_by_file_name.items():
        output_path = tmp_path / file_name
        result = run_cli(*command, "--out", output_path, "--snapshot", atlas.snapshot.directory)
        assert result.status == 0
        assert "sourdough" in output_path.read_text()
        assert "pastry" not in output_path.read_text()
    subreddit_table = pd.read_csv(tmp_path / "subreddits.csv", index_col=0)
    assert subreddit_table["sensitive"]["opiates"]
    assert subreddit_table["adult"]["nsfw_knots"]


def test_public_mode_hides_small_subreddits_and_rejects_knn(atlas):
    client = create_test_client(atlas, subreddits_only=True, min_audience=1)
    for path in ("/recommendations?subreddit=breadsecret", "/subreddits/breadsecret"):
        assert client.get(path).status_code == 404
    assert client.get("/recommendations?subreddit=bread&model=knn").status_code == 409
    for path in (
        "/recommendations?subreddit=bread&model=jaccard&k=99",
        "/subreddits?q=breadsecret",
    ):
        assert "breadsecret" not in str(client.get(path).json()["results"])


def test_user_keywords_do_not_reveal_hidden_subreddits(tmp_path):
    body_by_subreddit = {"baking": "flour oven", "nsfw_knots": "ropeplay blindfold"}
    dump = "".join(
        make_comment_line(f"{subreddit}{index}", f"user{index}", subreddit=subreddit, body=body)
        for subreddit, body in body_by_subreddit.items()
        for index in range(3)
    )
    atlas = build_test_atlas(tmp_path, dump)
    assert set(atlas.user("user0")["keywords"]) == {"flour", "oven"}
    assert "ropeplay" in atlas.user("user0", include_adult=True)["keywords"]


@pytest.mark.parametrize("method", ["svd", "explicit", "pca", "glove"])
def test_cancelled_terms_and_unrelated_subreddits_give_no_result(two_clusters_atlas, method):
    assert two_clusters_atlas.analogy(["bread"], ["bread"], method=method)["results"] == []
    assert set(get_result_names(two_clusters_atlas.similar("bread", method=method))) <= set(
        BAKING_SUBREDDITS
    )


@pytest.mark.parametrize(
    ("path", "expected_suggestion"),
    [
        ("/analogy?plus=nba&minsu=nfl", "minus"),
        ("/map?adult=1", "include_adult"),
        ("/status?k", ""),
    ],
)
def test_unknown_parameter_is_rejected(client, path, expected_suggestion):
    response = client.get(path)
    assert response.status_code == 422
    assert expected_suggestion in response.json()["detail"]


@pytest.mark.parametrize(
    "array_name",
    ["communities/subreddits/names", "people/activity/counts.indices", "communities/svd/vectors"],
)
def test_corrupt_file_of_unchanged_size_is_not_served(two_clusters_atlas, tmp_path, array_name):
    copy_directory = shutil.copytree(two_clusters_atlas.snapshot.directory, tmp_path / "copy")
    np.load(copy_directory / f"{array_name}.npy", mmap_mode="r+")[-1] = 99
    with pytest.raises(NoSnapshot, match="damaged"):
        atlas = AtlasWrapper(copy_directory)
        atlas.similar("bread")
        atlas.recommend("ada")


def test_status_reports_pending_files_and_duplicate_records(tmp_path):
    first_input = make_comment_line("a", "ada")
    second_input = make_comment_line("a", "ada") + make_comment_line("b", "bob")
    atlas = build_test_atlas(tmp_path, first_input, second_input, plan=BuildPlan(skip=["hybrid"]))
    assert atlas.status()["pending"] == []
    assert atlas.status()["repeats"] == 1

    pending_path = tmp_path / "later.json"
    pending_path.write_text(make_comment_line("c", "cy"))
    create_test_store(tmp_path, pending_path)
    assert atlas.status()["pending"] == [str(pending_path)]
    with pytest.raises(UnknownName, match="subatlas update"):
        atlas.user("cy")


def test_snapshot_without_user_data_supports_subreddit_queries(simulated_atlas, tmp_path):
    snapshot_directory = simulated_atlas.snapshot.directory
    copy_directory = shutil.copytree(
        snapshot_directory, tmp_path / "copy", ignore=shutil.ignore_patterns("people")
    )
    partial_atlas = AtlasWrapper(copy_directory)
    # A snapshot without user data is public, and so treats small subreddits as blocked.
    small_names = simulated_atlas.snapshot.subreddits.get_names(
        np.flatnonzero(simulated_atlas.visibility.small_mask)
    )
    full_atlas = AtlasWrapper(snapshot_directory, settings=Settings(blocked=small_names))
    for run_query in (
        lambda atlas: atlas.analogy(["nba", "chicago"]),
        lambda atlas: atlas.similar("nba"),
        lambda atlas: atlas.map(),
        lambda atlas: atlas.recommend_for(["nba", "chicago"]),
    ):
        assert get_result_names(run_query(partial_atlas))
        assert run_query(partial_atlas) == run_query(full_atlas)
    with pytest.raises(Unsupported, match="does not support queries about users"):
        partial_atlas.user(simulated_atlas.snapshot.users.get_name(0))
