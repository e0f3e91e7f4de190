"""Serving and querying import none of the libraries that only a build needs."""

import subprocess
import sys

BUILD_LIBRARIES = {"duckdb", "polars", "pyarrow", "gensim", "sklearn", "pyTigerGraph"}

RUN_ALL_QUERIES_SCRIPT = """
import sys
from pathlib import Path
from typing import get_args

from fastapi.testclient import TestClient
from typer.testing import CliRunner

import subatlas
from subatlas import cli
from subatlas.api.app import create_app
from subatlas.choices import MethodName, ModelName
from subatlas.python import frames
from subatlas.settings import Settings

data_directory, user = sys.argv[1:]
queries = {
    "/users/{name}/recommendations": [f"model={model}" for model in get_args(ModelName)],
    "/subreddits/{name}/similar": [f"method={method}" for method in get_args(MethodName)],
    "/analogy": [f"plus=nba&plus=chicago&method={method}" for method in get_args(MethodName)],
    "/recommendations": ["subreddit=nba"],
    "/subreddits": ["q=chi"],
    "/topic": ["q=chicago"],
    "/axis": ["left=nba&right=nfl&expand=3"],
    "/overlap": ["a=nba&b=nfl"],
    "/bridges": ["a=nba&b=nfl"],
    "/path": ["source=nba&target=nfl", f"source=u/{user}&target=nfl"],
}
app = create_app(Settings(data=Path(data_directory)))
with TestClient(app, base_url="http://localhost") as client:
    for route in ["/", "/docs", *client.get("/openapi.json").json()["paths"]]:
        path = route.format(name=user if route.startswith("/users") else "nba", id=0)
        for query in queries.get(route, [""]):
            response = client.get(f"{path}?{query}")
            assert response.status_code == 200, (path, query, response.text)

for command in (
    ["status"],
    ["recommend", user],
    ["similar", "nba"],
    ["analogy", "--plus", "nba", "--plus", "chicago"],
    ["axis", "--left", "nba", "--right", "nfl"],
):
    result = CliRunner().invoke(cli.app, [*command, "--data", data_directory])
    assert result.exit_code == 0, (command, result.output, result.exception)

frames.build_frame = lambda *_, **__: None  # pandas imports PyArrow wherever it is installed.
atlas = subatlas.open(data_directory)
for run_query in (atlas.recommend, atlas.user, atlas.similar_users):
    run_query(user)
for run_query in (atlas.recommend_for, atlas.similar, atlas.analogy, atlas.search, atlas.subreddit):
    run_query("nba")
atlas.axis("nba", "nfl")
atlas.map()
atlas.status()
print(*sys.modules)
"""


def test_serving_and_queries_import_no_build_library(simulated_atlas):
    snapshot = simulated_atlas.snapshot
    arguments = [simulated_atlas.data_directory, snapshot.users.get_name(3)]
    command = [sys.executable, "-c", RUN_ALL_QUERIES_SCRIPT, *arguments]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    imported_modules = set(process.stdout.split())
    assert "fastapi" in imported_modules
    assert imported_modules & BUILD_LIBRARIES == set()
