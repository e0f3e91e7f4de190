"""Fixtures for the page's tests: an atlas whose map is dense enough for labels to collide."""

from contextlib import contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from subatlas.pipeline.plan import BuildPlan
from tests.support.browser import open_tab
from tests.support.factories import build_test_atlas, make_count_table
from tests.support.page_actions import serve_atlas

TOPIC_COUNT = 30
SUBREDDITS_PER_TOPIC = 20
TOPICS_PER_USER = 2
USER_COUNT = 1500
SPECIAL_NAMES = [
    "nba",
    "chicago",
    "chicagobulls",
    "woodworking",
    "gonewild",
    "proED",
    "A_name_that_is_long_" * 3,
]
"""The names of the largest subreddit of each of the first topics."""
PHONE_OPTIONS = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=20_000)


@pytest.fixture(scope="session")
def dense_atlas(tmp_path_factory):
    """An atlas of 600 subreddits in 30 topics, and `tiny_subreddit`, which has one user."""
    rng = np.random.default_rng(0)
    subreddit_names = [
        f"topic{topic}_member{member}"
        for topic in range(TOPIC_COUNT)
        for member in range(SUBREDDITS_PER_TOPIC)
    ]
    for topic, name in enumerate(SPECIAL_NAMES):
        subreddit_names[topic * SUBREDDITS_PER_TOPIC] = name
    join_probabilities = np.linspace(0.8, 0.2, SUBREDDITS_PER_TOPIC)
    rows = [("user0", "tiny_subreddit", 1)]
    rows += [
        (f"user{user}", subreddit_names[topic * SUBREDDITS_PER_TOPIC + member], 3)
        for user in range(USER_COUNT)
        for topic in rng.choice(TOPIC_COUNT, TOPICS_PER_USER, replace=False)
        for member in np.flatnonzero(rng.random(SUBREDDITS_PER_TOPIC) < join_probabilities)
    ]
    directory = tmp_path_factory.mktemp("dense")
    plan = BuildPlan(only=["map", "hybrid"])
    return build_test_atlas(directory, make_count_table(rows), plan=plan, hybrid_head=200)


@pytest.fixture(scope="session")
def server_url(dense_atlas):
    """The base URL of a server of `dense_atlas`."""
    with serve_atlas(dense_atlas) as server:
        yield server.address


@contextmanager
def open_checked_page(browser, server_url, **page_options):
    """Yield a page. Then assert that it logged no error, and requested only `server_url`."""
    with open_tab(browser, base_url=server_url, **page_options) as tab:
        yield tab.page
    assert tab.errors == []
    external_urls = [
        url for url in tab.request_urls if server_url not in url and not url.startswith("data:")
    ]
    assert external_urls == []


@pytest.fixture
def page(browser, server_url):
    """A desktop page whose relative URLs resolve to the server of `dense_atlas`."""
    with open_checked_page(browser, server_url) as page:
        yield page


@pytest.fixture
def phone_page(browser, server_url):
    """Like `page`, on a 320-pixel touch screen."""
    with open_checked_page(browser, server_url, **PHONE_OPTIONS) as page:
        yield page
