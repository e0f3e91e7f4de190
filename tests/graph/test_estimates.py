"""Sampled path scores are stable, and are marked as estimates."""

import networkx as nx
import numpy as np
import polars as pl
import pytest

from subatlas.graph.backend import choose_sources
from subatlas.graph.embedded import EmbeddedBackend
from subatlas.pipeline.plan import BuildPlan
from subatlas.plot.context import PlotContext
from subatlas.plot.user_graph import draw_central_users
from subatlas.settings import Settings
from tests.support.factories import build_test_atlas, make_comment_line
from tests.support.reply_graphs import make_reply_graph
from tests.support.servers import create_test_client


def test_two_seeds_agree_on_top_100_by_betweenness():
    network = nx.dual_barabasi_albert_graph(12_000, 1, 3, 0.7, seed=0)
    graph = make_reply_graph(network)
    backend = EmbeddedBackend(seed=0)
    backend.load_graph(graph)
    top_user_sets = []
    for seed in (0, 1):
        sources = choose_sources(graph, np.random.default_rng(seed), Settings().centrality_samples)
        top_user_sets.append(
            set(np.argsort(-backend.compute_centralities(sources).betweenness)[:100])
        )
    assert len(top_user_sets[0] & top_user_sets[1]) >= 80


@pytest.mark.parametrize(
    ("sample_count", "expected"), [(5, ["closeness", "betweenness"]), (20, [])]
)
def test_estimates_are_marked_in_every_interface(monkeypatch, tmp_path, sample_count, expected):
    monkeypatch.setattr("subatlas.graph.backend.MAX_USERS_FOR_EXACT_SCORES", 10)
    lines = "".join(
        make_comment_line(f"c{index}", f"user{index}", index and f"c{index // 2}")
        for index in range(20)
    )
    atlas = build_test_atlas(
        tmp_path, lines, plan=BuildPlan(only=["users"]), centrality_samples=sample_count
    )

    assert atlas.user("user1")["estimated"] == expected
    with create_test_client(atlas) as client:
        assert client.get("/users/user1").json()["estimated"] == expected
    atlas.export("users", tmp_path / "users.csv")
    atlas.export("graph", tmp_path / "graph.graphml")
    row = pl.read_csv(tmp_path / "users.csv").row(0, named=True)
    node = nx.read_graphml(tmp_path / "graph.graphml").nodes["u/user1"]
    assert row.get("estimated", "").split() == node.get("estimated", "").split() == expected
    for include_users in (False, True):
        columns = draw_central_users(
            PlotContext(atlas.atlas, tmp_path, False, include_users)
        ).chart.to_table()
        assert [name.split()[0].lower() for name in columns if "estimate" in name] == expected
