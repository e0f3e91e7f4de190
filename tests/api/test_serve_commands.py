"""The commands `demo` and `serve`, run as real server processes."""

import httpx

from subatlas.pipeline.plan import BuildPlan
from tests.support.factories import build_test_atlas, get_result_names, make_two_clusters_table
from tests.support.servers import run_server_process


def test_demo_serves_every_example_url(tmp_path):
    with run_server_process("demo", "--data", tmp_path) as server:
        response_by_url = {
            url: httpx.get(url, timeout=30).raise_for_status() for url in server.example_urls
        }
    analogy_body = response_by_url[f"{server.address}/analogy?plus=nba&plus=chicago"].json()
    assert get_result_names(analogy_body)[0] == "chicagobulls"
    assert analogy_body["snapshot"].startswith("simulated")
    assert [path.name for path in tmp_path.iterdir()] == ["demo"]


def test_serve_runs_with_multiple_workers(two_clusters_atlas):
    with run_server_process(
        "serve", "--snapshot", two_clusters_atlas.snapshot.directory, "--workers", 2
    ) as server:
        body = httpx.get(f"{server.address}/users/ada/recommendations", timeout=30).json()
    assert get_result_names(body)[0] == "sourdough"


def test_example_urls_omit_steps_that_were_not_built(tmp_path):
    atlas = build_test_atlas(tmp_path, make_two_clusters_table(), plan=BuildPlan(only=["svd"]))
    with run_server_process("serve", "--snapshot", atlas.snapshot.directory) as server:
        statuses = {httpx.get(url, timeout=30).status_code for url in server.example_urls}
    assert statuses == {200}
    assert any(url.endswith("/similar") for url in server.example_urls)
