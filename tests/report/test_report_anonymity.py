"""Without `include_users`, no value in the report describes one user or one comment."""

import json
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from subatlas.pipeline.plan import BuildPlan
from subatlas.plot import activity, conversations, karma, subreddit_map
from subatlas.plot.catalogue import PANELS
from subatlas.plot.context import PlotContext
from subatlas.report.page import PANELS_BY_SECTION
from tests.support.factories import build_test_atlas, make_comment_line, make_count_table
from tests.support.reports import render_report

USER_DATA_PANELS = [
    panel
    for section_title in ("Activity", "Conversations", "People")
    for panel in PANELS_BY_SECTION[section_title]
]
USER_DATA_PANELS += [
    PANELS[name] for name in ("comments-by-day", "mean-karma-by-user", "users-by-karma")
]
SINGLE_AUTHOR_DATE = "2023-01-17"


@pytest.fixture(scope="module")
def comment_lines():
    """4,000 comments by up to 300 users, and a chain of 613 by one more user.

    That user is the only author of the subreddit `diary`, and the only one on `SINGLE_AUTHOR_DATE`.
    """
    rng = np.random.default_rng(0)
    author_indices = rng.zipf(1.3, 4000) % 300
    lines = []
    for index, author_index in enumerate(author_indices):
        # The exponent concentrates the replies on the earliest comments.
        parent_id = f"c{int(index * rng.random() ** 6)}" if index else None
        score = int(rng.integers(1000, 90_000))
        author = f"author{author_index}"
        lines.append(
            make_comment_line(f"c{index}", author, parent_id, day=40 + index % 9, score=score)
        )
    for index in range(613):
        parent_id = f"m{index - 1}" if index else None
        lines.append(
            make_comment_line(f"m{index}", "sole_author", parent_id, "diary", day=16, score=7)
        )
    return lines


@pytest.fixture(scope="module")
def atlas(tmp_path_factory, comment_lines):
    """The atlas of `comment_lines`, with only the user and comment graphs built."""
    plan = BuildPlan(only=["users", "comments"])
    return build_test_atlas(tmp_path_factory.mktemp("anonymity"), "".join(comment_lines), plan=plan)


@pytest.fixture(scope="module")
def tiny_atlas(tmp_path_factory):
    """An atlas so small that its map includes subreddits of one user and of four users."""
    user_counts = {"baking": 6, "gonewild": 5, "four_users": 4, "one_user": 1}
    rows = [
        (f"author{index}", subreddit, 12)
        for subreddit, user_count in user_counts.items()
        for index in range(user_count)
    ]
    return build_test_atlas(
        tmp_path_factory.mktemp("tiny"), make_count_table(rows), plan=BuildPlan(only=["map"])
    )


def extract_numbers(panel_result) -> set[float]:
    """Return every number in the chart or table of `panel_result`, and in its caption."""
    table = panel_result.chart.to_table()
    values = table.select_dtypes("number").to_numpy(float).ravel().tolist()
    values += [int(text.replace(",", "")) for text in re.findall(r"\d[\d,]*", panel_result.caption)]
    return set(values)


def is_distinctive(value):
    """Return False for small integers and multiples of 10, which can match a user's by chance."""
    return value % 1 != 0 or (value > 500 and value % 10 != 0)


def find_identifying_panels(atlas, comment_lines, include_users):
    """Return the titles of the panels that show a value shared by under 5 users or comments."""
    records = pd.DataFrame(map(json.loads, comment_lines))
    user_totals = records.groupby("author")["score"].agg(karma="sum", comment_count="size")
    comment_degrees = records["parent_id"].value_counts().drop("t3_post") + 1
    value_counts = Counter(
        [*user_totals["karma"], *user_totals["comment_count"], *records["score"], *comment_degrees]
    )
    for user_name in user_totals.index:
        scores = atlas.user(user_name)["scores"]
        value_counts.update([scores["closeness"], scores["betweenness"]])
    identifying_values = {
        value for value, count in value_counts.items() if count < 5 and is_distinctive(value)
    }
    context = PlotContext(
        atlas.atlas, atlas.data_directory, include_adult=False, include_users=include_users
    )
    return {
        panel.title
        for panel in USER_DATA_PANELS
        if extract_numbers(panel.draw(context)) & identifying_values
    }


def test_no_value_identifies_a_user_or_comment(atlas, comment_lines):
    assert len(find_identifying_panels(atlas, comment_lines, include_users=True)) >= 8
    assert find_identifying_panels(atlas, comment_lines, include_users=False) == set()


def test_report_omits_user_indices_and_single_author_dates(atlas, tmp_path):
    html = render_report(atlas.snapshot, tmp_path)
    assert not re.search(r"user \d", html)
    assert SINGLE_AUTHOR_DATE not in html
    assert SINGLE_AUTHOR_DATE in render_report(atlas.snapshot, tmp_path, include_users=True)


@pytest.mark.parametrize(
    "draw_panel", [activity.draw_subreddits_by_users, subreddit_map.draw_subreddit_map]
)
def test_subreddits_under_five_users_are_named_only_with_include_users(tiny_atlas, draw_panel):
    def find_named_subreddits(include_adult, include_users):
        context = PlotContext(
            tiny_atlas.atlas, tiny_atlas.data_directory, include_adult, include_users
        )
        table_text = draw_panel(context).chart.to_table().to_csv()
        return set(re.findall("baking|gonewild|four_users|one_user", table_text))

    assert find_named_subreddits(include_adult=False, include_users=False) == {"baking"}
    assert find_named_subreddits(include_adult=True, include_users=False) == {"baking", "gonewild"}
    all_safe_names = {"baking", "four_users", "one_user"}
    assert find_named_subreddits(include_adult=False, include_users=True) == all_safe_names


def test_rank_group_shows_mean_of_its_users(atlas, comment_lines):
    user_karma = pd.DataFrame(map(json.loads, comment_lines)).groupby("author")["score"].sum()
    context = PlotContext(atlas.atlas, atlas.data_directory, include_adult=False)
    bars = karma.draw_karma_by_user(context).chart
    assert bars.values[0] == pytest.approx(user_karma.nlargest(10).mean(), rel=0.05)


def test_nonempty_histogram_bins_have_at_least_five_entries(atlas):
    context = PlotContext(atlas.atlas, atlas.data_directory, include_adult=False)
    for draw_panel in (
        activity.draw_comments_per_user,
        conversations.draw_chain_lengths,
        karma.draw_mean_karma_by_user,
        karma.draw_users_by_karma,
    ):
        (bin_counts,) = draw_panel(context).chart.values_by_series.values()
        assert min(count for count in bin_counts if count) >= 5


def test_unbuilt_replies_are_not_reported_as_absent(comment_lines, tmp_path):
    atlas = build_test_atlas(
        tmp_path, "".join(comment_lines[:50]), plan=BuildPlan(only=["popularity"])
    )
    html = render_report(atlas.snapshot, tmp_path)
    assert "No user in the data replies" not in html
    assert "joined by a reply" not in html
    assert "users was not built" in html
