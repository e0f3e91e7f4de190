"""Building a snapshot from the store: its counts, its determinism and its publication."""

import io
import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

import numpy as np
import pytest

from subatlas.arrays import Floats
from subatlas.errors import NoSnapshot, Unsupported
from subatlas.models.embeddings import EMBEDDINGS
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas.snapshot.repository import RETAINED_SNAPSHOT_COUNT, SnapshotRepository
from subatlas.snapshot.schema import Axes, Section
from subatlas.snapshot.sections import Activity
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.period import Period
from subatlas_loaders.readers.source import open_source
from subatlas_loaders.store.record_filter import RecordFilter
from tests.support.factories import (
    AtlasWrapper,
    build_test_atlas,
    create_test_store,
    get_result_names,
    make_comment_line,
    make_count_table,
    make_two_clusters_table,
)


@dataclass(frozen=True)
class NonFiniteSection(Section, name="svd"):
    """A section in which a test stores NaN, as a diverged model would."""

    values: Annotated[Floats, Axes(None)]


def get_counts(atlas):
    """Return the numbers of users, subreddits, comments, memberships and replying user pairs."""
    return tuple(atlas.snapshot.manifest.counts.model_dump().values())


def test_counts_match_reference_implementation(simulated_atlas, simulated_dump_path):
    with open_source(simulated_dump_path) as source:
        records = [json.loads(line) for line in io.BytesIO(b"".join(source.iter_blocks()))]
    records = [
        record
        for record in records
        if record["author"] not in ("[deleted]", "AutoModerator")
        and record["subreddit_type"] != "user"
    ]
    authors_by_id = {f"t1_{record['id']}": record["author"] for record in records}
    memberships = Counter((record["author"], record["subreddit"]) for record in records)
    # A self-reply, or a reply to an unknown parent, gives a set of one name.
    reply_pairs = {
        frozenset((record["author"], authors_by_id.get(record["parent_id"], record["author"])))
        for record in records
    }
    assert get_counts(simulated_atlas) == (
        len({author for author, _ in memberships}),
        len({subreddit for _, subreddit in memberships}),
        len(records),
        len(memberships),
        sum(len(pair) == 2 for pair in reply_pairs),
    )


@pytest.mark.parametrize("order", [1, -1])
def test_replies_join_across_files_and_duplicates_count_once(tmp_path, order):
    january = (
        make_comment_line("a", "ada")
        + make_comment_line("b", "bob", "a")
        + make_comment_line("c", "ada", "a")
    )
    february = (
        make_comment_line("b", "[deleted]", "a")
        + make_comment_line("d", "cy", "b")
        + make_comment_line("e", "bob", "d")
    )
    assert get_counts(build_test_atlas(tmp_path, *[january, february][::order])) == (3, 1, 5, 3, 2)


def test_bots_deleted_authors_and_profile_pages_are_excluded(tmp_path):
    dump = (
        make_comment_line("a", "ada")
        + make_comment_line("b", "AutoModerator", "a")
        + make_comment_line("c", "[deleted]", "a")
        + make_comment_line("d", "helperbot", "a", subreddit="bots")
        + make_comment_line("e", "cy", "a", subreddit="u_ada")
    )
    assert get_counts(build_test_atlas(tmp_path, dump, bots=["HelperBot"])) == (1, 1, 1, 1, 0)


def test_names_are_case_insensitive_and_keep_most_frequent_spelling(tmp_path):
    rows = [("Ada", "NBA", 1), ("ada", "r/nba", 5), ("null", "007", 2), ("1911", "NaN", 1)]
    atlas = build_test_atlas(tmp_path, make_count_table(rows))
    assert atlas.snapshot.users.get_names() == ["1911", "ada", "null"]
    assert atlas.snapshot.subreddits.get_names() == ["007", "NaN", "nba"]
    assert atlas.recommend("/u/ADA")["user"] == "ada"
    assert get_counts(atlas) == (3, 3, 9, 3, 0)


def test_period_includes_start_and_excludes_end(tmp_path):
    dump = "".join(make_comment_line(f"c{day}", f"day{day}", day=day) for day in range(4))
    period = Period(datetime(2023, 1, 2), datetime(2023, 1, 4))
    atlas = build_test_atlas(tmp_path, dump, plan=BuildPlan(RecordFilter(period=period)))
    assert atlas.snapshot.users.get_names() == ["day1", "day2"]


def test_single_comment_builds_a_queryable_snapshot(tmp_path):
    atlas = build_test_atlas(tmp_path, make_comment_line("a", "ada"))
    assert atlas.recommend("ada")["results"] == []
    with pytest.raises(Unsupported, match="two subreddits"):
        atlas.similar("nba")


def test_skipped_model_raises_and_other_models_work(tmp_path):
    atlas = build_test_atlas(tmp_path, make_two_clusters_table(), plan=BuildPlan(skip=["hybrid"]))
    assert get_result_names(atlas.recommend("ada", model="popularity", k=1)) == ["formula1"]
    with pytest.raises(Unsupported, match="skipped"):
        atlas.recommend("ada")


def test_same_store_and_seed_give_identical_arrays(tmp_path, simulated_atlas, simulated_dump_path):
    first_directory = simulated_atlas.snapshot.directory
    second_directory = build_test_atlas(tmp_path, simulated_dump_path).snapshot.directory
    array_paths = [path.relative_to(first_directory) for path in first_directory.rglob("*.npy")]
    assert array_paths
    differing_paths = [
        path
        for path in array_paths
        if (first_directory / path).read_bytes() != (second_directory / path).read_bytes()
    ]
    assert differing_paths == []


def test_failed_build_keeps_current_snapshot(tmp_path, monkeypatch):
    settings = Settings(data=create_test_store(tmp_path, make_two_clusters_table()))
    published_directory = build_snapshot(settings, BuildPlan())
    monkeypatch.setattr(
        EMBEDDINGS["svd"], "train", lambda _: [NonFiniteSection(np.array([np.nan]))]
    )
    with pytest.raises(SubatlasError, match="svd gave values that are not finite"):
        build_snapshot(settings, BuildPlan())
    assert SnapshotRepository(settings.data).get_current() == published_directory
    assert {path.name for path in published_directory.parent.iterdir()} == {
        "CURRENT",
        published_directory.name,
    }


def test_pruned_snapshot_remains_readable_while_open(tmp_path):
    settings = Settings(data=create_test_store(tmp_path, make_two_clusters_table()))
    oldest_atlas = AtlasWrapper(build_snapshot(settings, BuildPlan()))
    newer_directories = [
        build_snapshot(settings, BuildPlan()) for _ in range(RETAINED_SNAPSHOT_COUNT)
    ]
    assert SnapshotRepository(settings.data).list_snapshots() == newer_directories
    assert get_result_names(oldest_atlas.recommend("ada", k=1)) == ["sourdough"]


def test_snapshot_in_output_directory_is_not_published(tmp_path):
    settings = Settings(data=create_test_store(tmp_path, make_two_clusters_table()))
    directory = build_snapshot(settings, BuildPlan(), output_directory=tmp_path / "unpublished")
    assert AtlasWrapper(directory).status()["users"] == 41
    with pytest.raises(NoSnapshot):
        SnapshotRepository(settings.data).get_current()


def test_submission_counts_as_activity_and_as_reply_parent(tmp_path):
    submission = (
        json.dumps({"id": "post", "author": "op", "subreddit": "nba", "title": "Hi"}) + "\n"
    )
    assert get_counts(build_test_atlas(tmp_path, make_comment_line("a", "ada"), submission)) == (
        2,
        1,
        1,
        2,
        1,
    )


def test_activity_can_be_weighted_by_score(tmp_path):
    dump = (
        make_comment_line("a", "ada", score=7)
        + make_comment_line("b", "ada", score=2)
        + make_comment_line("c", "bob", score=-5)
    )
    atlas = build_test_atlas(tmp_path, dump, weight_by="score")
    assert atlas.snapshot.open_section(Activity).to_weighted_matrix().toarray().tolist() == [
        [9],
        [1],
    ]
    assert atlas.user("ada")["subreddits"] == [{"subreddit": "nba", "count": 2}]


def test_overlapping_tables_without_ids_count_each_second_once(tmp_path):
    def make_table(offsets):
        rows = (f"ada,nba,{1672531201 + offset}\n" for offset in offsets)
        return "author,subreddit,time\n" + "".join(rows)

    atlas = build_test_atlas(tmp_path, make_table(range(100)), make_table(range(95, 200)))
    assert (atlas.status()["comments"], atlas.status()["repeats"]) == (200, 5)
