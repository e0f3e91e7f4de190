"""A published atlas returns the same subreddit results, and contains no private names."""

import pytest

from subatlas import Client
from subatlas.errors import UnknownName, Unsupported
from subatlas.models.topics import TopicIndex
from subatlas.operations.publish import publish_atlas
from subatlas_loaders.common.terms import hash_word
from tests.support.factories import (
    BAKING_SUBREDDITS,
    AtlasWrapper,
    build_test_atlas,
    get_result_names,
    make_comment_line,
)
from tests.support.servers import run_server_process

PRIVATE_STRINGS = ("tinyclub", "zebulon9", "extrabot", "quiet_reader", "input-0")


@pytest.fixture(scope="module")
def private_atlas(tmp_path_factory, simulated_lines):
    lines = [
        make_comment_line("s1", "quiet_reader", subreddit="tinyclub"),
        make_comment_line("s2", "zebulon9"),
        *(
            make_comment_line(f"m{index}", f"fan_{index}", body="ask zebulon9 zebulon9")
            for index in range(60)
        ),
    ]
    settings = {"extra_bots": ["extrabot"], "blocked": ["nfl"], "adult": ["hockey"]}
    return build_test_atlas(
        tmp_path_factory.mktemp("private"), "".join(simulated_lines + lines), **settings
    )


@pytest.fixture(scope="module")
def published_atlas(private_atlas, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("published") / "atlas"
    publish_atlas(private_atlas.atlas, output_directory)
    return AtlasWrapper(output_directory)


def test_published_files_contain_no_user_path_or_small_subreddit(private_atlas, published_atlas):
    assert "zebulon9" in private_atlas.subreddit("nba")["keywords"]
    file_paths = [path for path in published_atlas.snapshot.directory.rglob("*") if path.is_file()]
    content = b"".join(path.read_bytes() for path in file_paths)
    assert b"chicagobulls" in content
    private_strings = (
        *PRIVATE_STRINGS,
        *private_atlas.snapshot.users.get_names(slice(100)),
        str(private_atlas.data_directory),
    )
    assert [text for text in private_strings if text.encode() in content] == []
    assert hash_word("tinyclub") in private_atlas.snapshot.open_section(TopicIndex).word_hashes
    assert (
        hash_word("tinyclub") not in published_atlas.snapshot.open_section(TopicIndex).word_hashes
    )
    assert published_atlas.snapshot.user_counts.min() >= 10


def test_published_results_match_private_results(private_atlas, published_atlas):
    for run_query in (
        lambda atlas: atlas.similar("nba"),
        lambda atlas: atlas.analogy(["nba", "chicago"], k=1),
        lambda atlas: atlas.search("chicago"),
        lambda atlas: atlas.axis("nba", "baseball"),
        lambda atlas: atlas.topic("chicago", k=1),
        lambda atlas: atlas.recommend_for(["nba", "chicago"], k=1),
        lambda atlas: atlas.map(),
    ):
        assert (
            get_result_names(run_query(published_atlas))
            == get_result_names(run_query(private_atlas))
            != []
        )
    assert published_atlas.subreddit("hockey")["adult"]
    with pytest.raises(UnknownName):
        published_atlas.similar("nfl")


def test_queries_that_need_user_data_raise_unsupported(published_atlas):
    for run_query in (
        lambda: published_atlas.user("zebulon9"),
        lambda: published_atlas.overlap("nba", "chicago"),
        lambda: published_atlas.axis("nba", "chicago", resamples=5),
        lambda: published_atlas.timeline("nba"),
        published_atlas.activity,
        published_atlas.bots,
    ):
        with pytest.raises(Unsupported):
            run_query()


def test_published_directory_can_be_served(run_cli, two_clusters_atlas):
    assert (
        run_cli("publish", "--out", "atlas", "--data", two_clusters_atlas.data_directory).status
        == 0
    )
    with run_server_process("serve", "--snapshot", "atlas") as server:
        assert Client(server.address).similar("bread").subreddit[0] in BAKING_SUBREDDITS
        assert Client(server.address).status().public[0]
