"""Analogy evaluation: its statistics, case files, rankings and interfaces."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.sparse import csr_array

import subatlas as api
from subatlas.errors import Unsupported
from subatlas.models.embeddings.base import Embedding
from subatlas.pipeline.plan import BuildPlan
from subatlas.simulator import list_team_analogies
from subatlas.studies.evaluation.analogies import evaluate_analogies
from subatlas.studies.evaluation.analogy_cases import (
    AnalogyCase,
    derive_four_term_cases,
    read_analogy_cases,
)
from subatlas.studies.evaluation.statistics import compute_wilcoxon_p_value, estimate_hodges_lehmann
from subatlas_loaders.common.errors import InvalidInputError
from tests.support.factories import build_test_atlas, make_two_clusters_table

# The names "null" and "007" must stay strings, and not become a missing value and a number.
SUM_CASE = AnalogyCase(("nba", "null"), (), "007")
FOUR_TERM_CASE = AnalogyCase(("nba", "null"), ("nfl",), "007")


def test_hodges_lehmann_matches_published_example():
    # Hollander and Wolfe's depression scores (Nonparametric Statistical Methods, example 3.1).
    before = np.array([1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30])
    after = np.array([0.878, 0.647, 0.598, 2.05, 1.06, 1.29, 1.06, 3.14, 1.29])
    estimate, interval = estimate_hodges_lehmann(after - before)
    assert estimate == pytest.approx(-0.46)
    assert interval == pytest.approx((-0.786, -0.010))


def test_hodges_lehmann_interval_requires_six_values():
    assert estimate_hodges_lehmann(np.arange(5.0)) == (2, None)
    assert estimate_hodges_lehmann(np.arange(6.0)) == (2.5, (0, 5))


@pytest.mark.parametrize("values", [[3, -1, 4, 9, -2, 6, 8], [2, 2, -2, 0, 5, 7, 7], [0, 0], [4]])
def test_wilcoxon_matches_enumeration(values):
    differences = np.array([value for value in values if value])
    magnitudes = abs(differences)
    # Tied magnitudes share the mean of their ranks.
    ranks = np.array(
        [(magnitudes < value).sum() + ((magnitudes == value).sum() + 1) / 2 for value in magnitudes]
    )
    sign_assignments = product((-1, 1), repeat=len(ranks))
    null_statistics = np.array([abs(ranks @ signs) for signs in sign_assignments])
    expected = (null_statistics >= abs(ranks @ np.sign(differences))).mean()
    assert compute_wilcoxon_p_value(np.array(values, float)) == pytest.approx(expected)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sub1,operation,sub2,resultsub\rnba,+,null,007", [SUM_CASE]),
        (
            "My cases, v2;;;\r\n;;;\r\nSub1;Operation;Sub2;ResultSub\r\nr/NBA;+;null;007\r\n",
            [SUM_CASE],
        ),
        ("resultsub\tnote\tsub1\toperation\tsub2\n007\tgood one\tnba\t'+\tnull\n", [SUM_CASE]),
        ('A list of cases\n\n"nba", "+", "null", "007"\n', [SUM_CASE]),
        ("Leagues, cities, teams\nsub1;operation;sub2;resultsub\nnba;+;null;007\n", [SUM_CASE]),
        ("league,city,team\nnba,null,007\n", [SUM_CASE]),
        ("A,B,C,D\nnba,nfl,null,007\n", [FOUR_TERM_CASE]),
        ("nba|-|nfl|+|null|=|007\n", [FOUR_TERM_CASE]),
        (
            "sub1,operation,sub2,operation2,sub3,resultsub\nnba,-,nfl,+,null,007\nnba,+,null,,,007",
            [FOUR_TERM_CASE, SUM_CASE],
        ),
    ],
)
def test_read_cases_accepts_spreadsheet_formats(tmp_path, text, expected, encoding):
    (tmp_path / "cases").write_bytes(text.encode(encoding))
    assert read_analogy_cases(tmp_path / "cases") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no analogies"),
        (b"sub1,operation,sub2,resultsub\r", "no analogies"),
        (b"a,+,b,c\ra,*,b,c", "Line 2"),
        (b"a,+,b,\n", "Line 1"),
        (b"w,,y,z\n", "Line 1"),
        (b"author,subreddit,count\nada,bread,3\n", "table of authors and subreddits"),
        (b"PK\x03\x04\x00\xff", "CSV"),
    ],
)
def test_read_cases_rejects_invalid_file(tmp_path, content, message):
    (tmp_path / "cases").write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        read_analogy_cases(tmp_path / "cases")


@pytest.fixture
def atlas(tmp_path):
    return build_test_atlas(
        tmp_path, make_two_clusters_table(), plan=BuildPlan(skip=("glove", "map"))
    )


def test_rank_excludes_terms_and_counts_ties_against_answer(atlas):
    vectors = np.tile(np.float32([-0.5, -0.5]), (8, 1))
    planted_vectors = {
        "baking": (1, 0),
        "rally": (0, 1),
        "bread": (0.5, 0.5),
        "pastry": (0.5, 0.5),  # Ties with the answer.
        "nascar": (0.75, 0),  # These two each outrank the answer for one term alone.
        "karting": (0, 0.75),
    }
    for name, vector in planted_vectors.items():
        vectors[atlas.lookup.resolve_subreddit(name)] = vector
    embedding = atlas.embeddings.get_embedding("explicit")
    embedding._model = replace(embedding._model, vectors=csr_array(vectors))
    result = evaluate_analogies(atlas, [AnalogyCase(("baking", "rally"), (), "bread")])
    scores = result["methods"]["explicit"]
    assert (scores["top1"], scores["top5"], scores["mrr"]) == (0, 1, 0.5)
    assert scores["leagues"] == {
        "baking": {"cases": 1, "median_rank": 2, "gain": 1, "gain_interval": [None, None], "p": 1}
    }


def compute_cosine_rank(embedding: Embedding, terms, answer):
    """Return the rank of `answer` by cosine to the sum of `terms`, as in the paper's script."""
    target = embedding.get_vectors(terms).sum(axis=0)
    order = embedding.embedded_subreddits[
        np.argsort(-embedding.get_vectors(embedding.embedded_subreddits) @ target)
    ]
    return [subreddit for subreddit in order if subreddit not in terms].index(answer) + 1


@pytest.mark.parametrize("method", ["svd", "pca"])
def test_gain_uses_full_rankings_under_both_rules(simulated_atlas, method):
    # r/rust is unrelated to both terms, so a ranking of only the candidates would leave it tied.
    embedding = simulated_atlas.embeddings.get_embedding(method)
    league, city, answer = map(simulated_atlas.lookup.resolve_subreddit, ("nba", "chicago", "rust"))
    term_ranks = [compute_cosine_rank(embedding, [term], answer) for term in (league, city)]
    baseline_rank = np.mean(term_ranks)
    sum_rank = compute_cosine_rank(embedding, [league, city], answer)
    result = evaluate_analogies(
        simulated_atlas.atlas, [AnalogyCase(("nba", "chicago"), (), "rust")]
    )
    scores = result["methods"][method]
    served_summary = scores["leagues"]["nba"]
    assert served_summary["gain"] == baseline_rank - served_summary["median_rank"]
    assert scores["rules"]["sum"]["leagues"]["nba"]["median_rank"] == sum_rank
    for rule_scores in scores["rules"].values():
        summary = rule_scores["leagues"]["nba"]
        assert summary["gain"] == baseline_rank - summary["median_rank"]


def test_tuned_rule_matches_served_analogy_and_applies_to_other_methods(simulated_atlas):
    sum_cases = [
        AnalogyCase((league, city), (), team.lower())
        for league, city, team in list_team_analogies()
    ]
    cases = sum_cases + derive_four_term_cases(sum_cases)[::40]
    methods = evaluate_analogies(simulated_atlas.atlas, cases)["methods"]
    first_results = [simulated_atlas.analogy(case.plus, case.minus)["results"][0] for case in cases]
    expected_count = sum(
        result["subreddit"].lower() == case.answer
        for result, case in zip(first_results, cases, strict=True)
    )
    assert methods["svd"]["rules"]["tuned"]["top1"] == methods["svd"]["top1"] == expected_count
    assert methods["pca"]["top1"] == methods["pca"]["rules"]["sum"]["top1"]
    assert methods["pca"]["rules"]["tuned"] != methods["pca"]["rules"]["sum"]


def test_every_interface_labels_both_rules(atlas, run_cli, tmp_path):
    (tmp_path / "cases.csv").write_text("baking,+,pastry,bread\n")
    output = run_cli("evaluate", "analogies", "cases.csv", "--data", "data").out
    labels = [" ".join(line.split()[:3]) for line in output.splitlines()]
    assert {"svd plain sum", "svd tuned rule", "pca plain sum", "pca tuned rule"} <= set(labels)
    frame = api.evaluate("data", analogies="cases.csv", progress=False)
    assert frame["rule"].to_dict() == {"svd": "tuned", "explicit": "sum", "pca": "sum"}
    assert frame.loc["svd", ["top5", "sum_top5", "tuned_top5"]].tolist() == [1, 1, 1]
    assert run_cli("report", "--out", "report.html", "--data", "data").status == 0
    html = (tmp_path / "report.html").read_text()
    assert "svd, plain sum" in html
    assert "pca, tuned rule" in html


def test_evaluation_without_valid_case_raises_with_cause(atlas):
    with pytest.raises(
        Unsupported, match=r"No case can be evaluated.*r/nowhere is not in the data"
    ):
        evaluate_analogies(atlas, [AnalogyCase(("baking", "nowhere"), (), "bread")])


def test_four_term_cases_change_city_within_league():
    teams = [("nba", "nyc", "knicks"), ("nba", "miami", "heat"), ("nfl", "tampa", "bucs")]
    cases = derive_four_term_cases(
        [AnalogyCase((league, city), (), team) for league, city, team in teams]
    )
    assert list(map(str, cases)) == ["knicks + miami - nyc = heat", "heat + nyc - miami = knicks"]


def test_cli_lists_skipped_cases_and_methods(atlas, run_cli, tmp_path):
    (tmp_path / "cases.csv").write_text(
        "baking,+,nowhere,bread\nbaking,+,bread,bread\nbaking,+,pastry,bread\n"
    )
    command = ("evaluate", "analogies", "cases.csv", "--data", "data")
    result = json.loads(run_cli(*command, "--json").out, parse_constant=pytest.fail)
    assert result["cases"] == 3
    assert list(result["unavailable"]) == ["glove"]
    assert result["methods"]["pca"]["asked"] == 1
    assert len(result["methods"]["pca"]["not_asked"]) == 2
    output = run_cli(*command).out
    assert "r/nowhere is not in the data" in output
    assert "glove was skipped" in output
