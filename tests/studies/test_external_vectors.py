"""External vectors in `evaluate analogies`: their formats, scores and paired comparisons."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import subatlas
from subatlas.errors import Unsupported
from subatlas.export.vectors import get_named_vectors, write_word2vec
from subatlas.simulator import list_team_analogies
from subatlas.studies.evaluation.analogies import evaluate_analogies
from subatlas.studies.evaluation.analogy_cases import AnalogyCase, derive_four_term_cases
from subatlas.studies.evaluation.vector_reader import NamedVectors, read_vectors
from subatlas_loaders.common.errors import InvalidInputError

NAMES = ["nba", "007"]
VECTORS = np.array([[0.75, 1, 0], [0, 0, -2]], "<f4")
FRAME = pd.DataFrame(VECTORS, index=NAMES)
SUM_CASES = [AnalogyCase((a, b), (), team.lower()) for a, b, team in list_team_analogies()]


def encode_binary(terminator: bytes) -> bytes:
    rows = zip(NAMES, VECTORS, strict=True)
    return b"2 3\n" + b"".join(
        f"{name} ".encode() + row.tobytes() + terminator for name, row in rows
    )


SOURCES = {
    "word2vec text": b"2 3\r\nnba 0.75 1 0 \r\n007 0 0 -2 \r\n",
    "word2vec binary": encode_binary(b""),
    "word2vec binary with line feeds": gzip.compress(encode_binary(b"\n")),
    "GloVe": b"r/NBA 0.75 1 0\n\n007 0 0 -2e0\nnba 0.75 1 0\n",
    "spreadsheet": "Run 3, v2\nSubreddit;x;y;z\nnba;0,75;1;0\n;;;\n007;0;0;-2".encode("utf-16"),
    "name in a middle column": b"x,subreddit,y,z\n0.75,nba,1,0\n0,007,0,-2\n",
    "title with a header word": b"My subreddit vectors of 2018\nnba 0.75 1 0\n007 0 0 -2\n",
    "pandas CSV": FRAME.to_csv().encode(),
    "pandas CSV with row numbers": FRAME.reset_index(names="subreddit").to_csv().encode(),
    "Parquet": pd.DataFrame({"subreddit": NAMES, "vector": VECTORS.tolist()}).to_parquet(),
    "frame": FRAME,
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_reader_accepts_each_format(tmp_path, source):
    if isinstance(source, bytes):
        (tmp_path / "vectors").write_bytes(source)
        source = tmp_path / "vectors"
    names, vectors = read_vectors(source, "frame")
    assert names == NAMES
    assert vectors == pytest.approx(np.array([[0.6, 0.8, 0], [0, 0, -1]]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no vectors"),
        (b"3 2\na 1 2\nb 3 4\n", "declares 3 vectors of 2 numbers, but has 2 of 2"),
        (encode_binary(b"")[:-1], "truncated"),
        (b"a 1 2 3\nb 1 2\n", "row 2: expected 3 numbers"),
        (b"a,1,x,3\nb,1,2,3\n", "row 1: 'x' is not a number"),
        (b"a 1 inf\n", "r/a has a missing or infinite value"),
        (b"nba 1 2\nNBA 2 1\n", "two different vectors for r/nba"),
    ],
)
def test_reader_names_the_cause(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        read_vectors(tmp_path / "vectors", "")


@pytest.mark.parametrize(
    ("method", "file_name"), [("svd", "a.txt"), ("explicit", "a.bin"), ("glove", "a.bin.zst")]
)
def test_exported_vectors_score_as_the_plain_rule(simulated_atlas, tmp_path, method, file_name):
    write_word2vec(simulated_atlas.atlas, method, tmp_path / file_name)
    cases = SUM_CASES + derive_four_term_cases(SUM_CASES)[::100]
    vectors = {"mine": read_vectors(tmp_path / file_name, "")}
    result = evaluate_analogies(simulated_atlas.atlas, cases, [method], vectors)
    assert list(result["methods"]) == ["mine", method]
    assert result["methods"]["mine"]["rules"] == {"sum": result["methods"][method]["rules"]["sum"]}
    assert result["comparisons"][0]["interval"] == [0, 0]


def test_comparison_uses_shared_cases_and_subreddits(simulated_atlas):
    # With only the three names of one case, any vectors rank its answer first.
    case = SUM_CASES[0]
    vectors = {"tiny": NamedVectors([*case.plus, case.answer], np.eye(3, dtype=np.float32))}
    result = evaluate_analogies(simulated_atlas.atlas, SUM_CASES, ["glove"], vectors)
    assert [
        (row["cases"], row["subreddits"], row["mrr"], row["baseline_mrr"], row["interval"])
        for row in result["comparisons"]
    ] == [(1, 3, 1, 1, [None, None])] * 2
    with pytest.raises(Unsupported, match=r"with tiny\. .* has no vector"):
        evaluate_analogies(simulated_atlas.atlas, SUM_CASES[1:], ["glove"], vectors)


def test_interfaces_match_worked_example(two_clusters_atlas, run_cli):
    # The target is (1, 1). r/other is nearer to it than the answer, which is therefore second.
    Path("mine.txt").write_text("baking 5 0\npastry 0 1\nbread 2 1\nother 1 1\nrally -1 0\n")
    Path("cases.csv").write_text("baking,+,pastry,bread\nbaking,+,nascar,bread\n")
    data_directory = two_clusters_atlas.data_directory
    command = ("evaluate", "analogies", "cases.csv", "--data", data_directory)
    options = ("--vectors", "mine.txt", "--method", "pca", "--cutoff", "2")
    result = json.loads(run_cli(*command, *options, "--json").out)
    scores = result["methods"]["mine.txt"]
    assert (scores["asked"], scores["mrr"], scores["top"]) == (1, 0.5, {"1": 0, "2": 1, "5": 1})
    assert result["vectors"]["mine.txt"] == {
        "subreddits": 5,
        "dimensions": 2,
        "unknown_subreddits": 1,
    }
    assert "(mine.txt): r/nascar has no vector" in run_cli(*command, *options).out

    names, vectors = get_named_vectors(two_clusters_atlas.atlas, "pca")
    frame = subatlas.evaluate(
        data_directory, analogies="cases.csv", vectors=pd.DataFrame(vectors, names), method="pca"
    )
    assert frame["asked"].to_dict() == {"vectors": 2, "pca": 2}
