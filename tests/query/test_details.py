"""Subreddits' details, from ingested metadata through build, update, forget and publish."""

import shutil

import pytest

import subatlas
from subatlas.operations.forget import forget_user
from subatlas.pipeline.details import truncate_text
from subatlas.pipeline.plan import BuildPlan
from subatlas.query.details import build_subreddit_url
from subatlas.settings import Settings
from subatlas.snapshot.sections import SubredditDetails
from subatlas_loaders.store.tombstones import Tombstones
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    create_test_store,
    make_count_table,
    make_two_clusters_table,
)
from tests.support.forgetting import FORGOTTEN_USER, find_files_with_name, open_current_atlas
from tests.support.overlap_tables import write_generated_overlap_tables
from tests.support.servers import create_test_client

DETAIL_FIELDS = ("title", "description", "url", "users", "subscribers")
METADATA_TABLE = f"""subreddit,title,description,subscribers
BREAD,Pain &amp; Brötchen,"Loaves,
rolls <b>and</b> \x1b[31m🥖",1200
pastry,{FORGOTTEN_USER}'s pastry,Ask u/{FORGOTTEN_USER} or /user/Some\\_Mod about laminating,0
rally,,{"gravel " * 100},
secretclub,The secret title,The secret description,3
nba,Hoops,Run by {FORGOTTEN_USER},9
"""
SMALL_SUBREDDIT_TABLE = make_count_table([("baker0", "secretclub", 1)])


def select_details(result):
    return tuple(result[field] for field in DETAIL_FIELDS)


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    inputs = (make_two_clusters_table(), SMALL_SUBREDDIT_TABLE, METADATA_TABLE)
    plan = BuildPlan(only=["svd", "popularity"])
    return build_test_atlas(tmp_path_factory.mktemp("details"), *inputs, plan=plan)


@pytest.fixture
def data_directory(atlas, tmp_path):
    """A copy of the data directory of `atlas`, which a test may modify."""
    return shutil.copytree(atlas.data_directory, tmp_path / "data")


def test_profile_has_details_and_null_where_unknown(atlas):
    assert select_details(atlas.subreddit("bread")) == (
        "Pain & Brötchen",
        "Loaves,\nrolls <b>and</b> \x1b[31m🥖",
        "https://www.reddit.com/r/bread/",
        16,
        1200,
    )
    assert atlas.subreddit("pastry")["subscribers"] == 0
    assert select_details(atlas.subreddit("nascar")) == (
        (None, None, "https://www.reddit.com/r/nascar/", 25, None)
    )


def test_long_description_is_truncated_between_words(atlas):
    assert atlas.subreddit("rally")["description"] == " ".join(["gravel"] * 71) + "…"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a the_cat", "a the_cat"),
        ("a the_cats", "a…"),
        ("a b\\_c-d_ef", "a…"),
        ("猫" * 10, "猫" * 8 + "…"),
    ],
)
def test_truncation_keeps_no_partial_name(text, expected):
    assert truncate_text(text, max_length=9) == expected


@pytest.mark.parametrize("name", ["a", "_private", "two words", "a/../b", "x" * 22, "nba\n", "é1"])
def test_invalid_reddit_name_has_no_url(name):
    assert build_subreddit_url(name) is None


def test_simulated_subreddit_has_no_url(atlas):
    simulated_atlas = AtlasWrapper(atlas.snapshot.directory)
    snapshot = simulated_atlas.snapshot
    snapshot.manifest = snapshot.manifest.replace_fields(simulated=True)
    assert simulated_atlas.subreddit("bread")["url"] is None


def test_section_size_follows_text_length(atlas):
    section = atlas.snapshot.open_section(SubredditDetails)
    titles = ["Pain & Brötchen", f"{FORGOTTEN_USER}'s pastry", "The secret title"]
    assert section.title_bytes.nbytes == len("".join(titles).encode())


def test_command_prints_details_as_text(atlas, run_cli):
    result = run_cli("similar", "baking", "--details", "--data", atlas.data_directory)
    lines = [line.strip() for line in result.out.splitlines()]
    title_index = lines.index("Pain & Brötchen")
    assert lines[title_index - 1].split()[1] == "bread"
    assert lines[title_index + 1].startswith("Loaves, rolls <b>and</b>")
    assert lines[title_index + 2] == "16 users, 1,200 subscribers, https://www.reddit.com/r/bread/"
    assert "\x1b" not in result.out


def test_frame_has_nullable_detail_columns(atlas):
    frame = subatlas.open(atlas.data_directory).search("", details=True).set_index("subreddit")
    assert list(frame.columns) == ["users", "title", "description", "url", "subscribers"]
    assert frame["subscribers"].dropna().to_dict() == {"bread": 1200, "pastry": 0}
    assert frame["subscribers"].dtype == "Int64"


def test_update_adds_details_of_new_and_existing_subreddits(data_directory, tmp_path):
    (tmp_path / "activity.csv").write_text(make_count_table([("newcomer", "NBA", 1)]))
    (tmp_path / "about.csv").write_text("subreddit,title,subscribers\nnascar,Ovals,5\n")
    subatlas.update([tmp_path / "activity.csv", tmp_path / "about.csv"], data=data_directory)
    updated_atlas = open_current_atlas(data_directory)
    titles = [updated_atlas.subreddit(name)["title"] for name in ("nba", "nascar", "bread")]
    assert titles == ["Hoops", "Ovals", "Pain & Brötchen"]


def test_forgotten_name_is_hidden_at_once_and_then_erased(data_directory):
    running_atlas = open_current_atlas(data_directory)
    assert FORGOTTEN_USER in running_atlas.subreddit("pastry")["title"]
    expected_texts = ("[…]'s pastry", "Ask u/[…] or /user/Some\\_Mod about laminating")

    Tombstones(data_directory).add_user(FORGOTTEN_USER)
    assert select_details(running_atlas.subreddit("pastry"))[:2] == expected_texts
    assert select_details(running_atlas.search("pastry", details=True)["results"][0])[:2] == (
        expected_texts
    )

    forget_user(FORGOTTEN_USER, Settings(data=data_directory))
    assert find_files_with_name(data_directory) == []
    erased_atlas = open_current_atlas(data_directory)
    assert select_details(erased_atlas.subreddit("pastry"))[:2] == expected_texts
    assert erased_atlas.subreddit("bread")["title"] == "Pain & Brötchen"


def test_public_details_have_no_user_links_and_no_small_subreddit(data_directory, tmp_path):
    Tombstones(data_directory).add_user(FORGOTTEN_USER)
    private_atlas = open_current_atlas(data_directory)
    output_directory = tmp_path / "published"
    private_atlas.publish(output_directory)

    paths = filter(lambda path: path.is_file(), output_directory.rglob("*"))
    content = b"".join(path.read_bytes() for path in paths)
    for private_text in (FORGOTTEN_USER, "_Mod", "The secret"):
        assert private_text.encode() not in content
    published_atlas = AtlasWrapper(output_directory)
    assert published_atlas.subreddit("bread") == private_atlas.subreddit("bread")
    expected_description = "Ask u/[…] or /user/[…] about laminating"
    assert published_atlas.subreddit("pastry")["description"] == expected_description
    with create_test_client(private_atlas, subreddits_only=True) as client:
        assert client.get("/subreddits/pastry").json()["description"] == expected_description


def test_overlap_build_has_stored_details_which_forget_erases(tmp_path):
    data_directory = create_test_store(tmp_path, METADATA_TABLE)
    table_paths = write_generated_overlap_tables(tmp_path)
    subatlas.build(data=data_directory, only=["popularity"], **table_paths)
    profile = open_current_atlas(data_directory).subreddit("nba")
    assert (profile["title"], profile["description"]) == ("Hoops", f"Run by {FORGOTTEN_USER}")

    forget_user(FORGOTTEN_USER, Settings(data=data_directory))
    assert find_files_with_name(data_directory) == []
    assert open_current_atlas(data_directory).subreddit("nba")["description"] == "Run by […]"
