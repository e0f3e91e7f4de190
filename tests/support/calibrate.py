"""Compares the GSQL interpreter with the vendor's published queries and their recorded output.

    python -m tests.support.calibrate GSQL_DOCS GSQL_GRAPH_ALGORITHMS [--verbose]

The directories are checkouts of github.com/tigergraph/gsql-docs at 05810bf9b8, and of
github.com/tigergraph/gsql-graph-algorithms at e97b4c187b. This repository has no copy of either.
"""

import argparse
import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.support.gsql import GsqlError, UnsupportedGsqlError
from tests.support.gsql.query import CompiledQuery
from tests.support.gsql.syntax import parse_definition, split_commands
from tests.support.vendor_examples import (
    load_example_graph,
    parse_example_graphs,
    rewrite_query,
    split_on_commas,
)

SEEDS = range(3)
QUERY_PATTERN = re.compile(r"(?is)(CREATE|INTERPRET)\s[\w\s]*?QUERY\b.*\{")
FLOAT_TOLERANCE = 1e-5  # The recorded output has five decimal places.
# `load_example_graph` omits the non-scalar attributes, whose names have these suffixes.
OMITTED_ATTRIBUTE_SUFFIXES = ("set", "list", "time")

# A pattern for each construct that the shipped GSQL files use beyond the basic statements.
CONSTRUCT_PATTERNS = {
    "MinAccum or MaxAccum as a map's value": r"MapAccum\s*<[^;]*,\s*M(in|ax)Accum",
    "MaxAccum of a tuple": r"MaxAccum\s*<\s*(?!(?i:U?INT|FLOAT|DOUBLE|STRING|VERTEX|DATETIME))\w",
    "a field of a vertex accumulator": r"\w\.@\w+\.\w+\b(?!\s*\()",
    "a field of a heap's top": r"@@\w+\.top\(\)\.\w",
    "resize to a computed size": r"@@\w+\.resize\([A-Za-z]",
    "pop as a statement": r";\s*@@\w+\.pop\(\);",
    "clear on a vertex accumulator": r"\w\.@\w+\.clear\(\)",
    "a seed from an accumulator": r"=\s*\{\s*@@\w+\s*\}",
    "a seed from an accumulator, in a FOREACH": r"(?is)FOREACH(?:(?!\bEND\b).)*=\s*\{\s*@@\w+\s*\}",
    "FOREACH over a global accumulator": r"(?i)FOREACH\s+\w+\s+IN\s+@@",
    "a distributed query": r"(?i)DISTRIBUTED\s+QUERY",
    "FOREACH over a vertex's map": r"(?i)FOREACH\s*\(\w+,\s*\w+\)\s*IN\s+\w+\.@",
    "a remainder": r"[\w)] % [\w(]",
    "SELECT with a variable LIMIT": r"(?i)\bLIMIT\s+[a-z]\w*\s*;",
    "WHILE with a variable LIMIT": r"(?i)\bLIMIT\s+[a-z]\w*\s+DO\b",
    "a vertex set printed with AS": r"(?is)\b(\w+)\s*=\s*SELECT.*\bPRINT\s+\1\s+AS\b",
    "a set of edges": r"SetAccum\s*<\s*(?i:EDGE)\s*>",
    "a query variable that counts up": r";\s*(\w+)\s*=\s*\1\s*\+\s*1\s*;",
    "a local variable in POST-ACCUM": r"(?i)POST.ACCUM\s+(INT|DOUBLE|FLOAT)\s+\w+\s*=",
    "an attribute assigned in POST-ACCUM": r"(?i)POST.ACCUM\s+\w+\.\w+\s*=[^=]",
    "a comment in a schema change job": r"(?i)SCHEMA_CHANGE JOB[^{}]*\{[^}]*(//|/\*)",
    "ORDER BY with several keys": r"(?i)ORDER\s+BY[^;,]*DESC,[^;,]*ASC",
    "a message printed with AS": r'(?i)\bPRINT\s+"[^"]*"\s+AS\b',
    "a negative default": r"(?i)\bINT\s+\w+\s*=\s*-1\s*[,)]",
    "a string default": r'(?i)\bSTRING\s+\w+\s*=\s*"\w+"\s*[,)]',
    "a variable compared with a string": r'(?i)\bIF\s+\w+\s*[!=]=\s*"',
    "string concatenation": r'"\s*\+\s*\w',
    "a global list of strings": r"ListAccum\s*<\s*(?i:STRING)\s*>\s*@@",
    "ELSE IF in ACCUM": r"(?i)\sACCUM\s+IF\b[^;]*ELSE\s+IF",
    "a vertex set assigned in ELSE": r"(?i)\bELSE\s+\w+\s*=\s*(\{|SELECT)",
    "a set's size in a compound WHILE": r"(?i)WHILE[^;]*\.size\(\)[^;]*\bAND\b[^;]*\bDO\b",
    "VERTEX_MUST_EXIST": r"VERTEX_MUST_EXIST",
}


class CalibrationOutcome(NamedTuple):
    """The result of parsing or running one vendor query. The report counts each `category`."""

    category: str
    detail: str = ""


def read_text(path):
    return path.read_text(encoding="utf-8", errors="replace")


def read_queries(path):
    """Return the text of each query that the file at `path` defines."""
    return [command for command in split_commands(read_text(path)) if QUERY_PATTERN.match(command)]


def get_results_path(example_path):
    """Return the path of the recorded output for the example at `example_path`."""
    return example_path.with_name(f"{example_path.stem}_results.json")


def read_expected_results(example_path):
    """Return the `results` of an example's recorded output, or None if they cannot be parsed."""
    text = read_text(get_results_path(example_path))
    try:
        # The file may have other text before and after the JSON object.
        response, _ = json.JSONDecoder().raw_decode(text[text.index("{") :])
        return response["results"]
    except (ValueError, KeyError):
        return None


def find_example_arguments(query, example_path, manual_text):
    """Return the JSON arguments of the first RUN QUERY command for the `CompiledQuery` `query`.

    The example's `NAME_r*` files are searched first, and then `manual_text`.
    """
    sibling_paths = sorted(example_path.parent.glob(f"{example_path.stem}_r*"))
    sibling_text = "".join(map(read_text, sibling_paths))
    call = re.search(rf"(?i)RUN QUERY {query.name}\s*\((.*)\)", sibling_text + manual_text)
    values = map(json.loads, split_on_commas(call[1]) if call else [])
    return {
        name: {"id": value} if datatype.kind == "VERTEX" else value
        for (name, datatype), value in zip(query.parameter_types.items(), values, strict=False)
    }


def try_parse(query_text):
    """Parse `query_text`, and return a `CalibrationOutcome` that says whether that succeeded."""
    try:
        parse_definition(query_text, "query")
    except UnsupportedGsqlError as error:
        return CalibrationOutcome("rejected for an unsupported feature", error.feature)
    except GsqlError as error:
        return CalibrationOutcome("rejected with a syntax error", str(error))
    return CalibrationOutcome("parsed")


def replay_example(example_path, graph_definition, manual_text):
    """Run an example under each of `SEEDS`, and compare its results with the recorded output.

    `graph_definition` is a value from `parse_example_graphs`, or None if the example's graph is not
    published. Returns a `CalibrationOutcome`.
    """
    if graph_definition is None:
        return CalibrationOutcome("needs a graph that is not published with it")
    expected = read_expected_results(example_path)
    query_texts = read_queries(example_path)
    if expected is None or not query_texts:
        return CalibrationOutcome("has no readable query or recorded output")
    for seed in SEEDS:
        graph = load_example_graph(*graph_definition, seed)
        query_text, original_labels = rewrite_query(query_texts[0], graph.store)
        try:
            distributed, name, parameters, _, body = parse_definition(query_text, "query").children
            query = CompiledQuery(graph.store, name, parameters, body, bool(distributed))
        except GsqlError as error:
            return CalibrationOutcome("outside the subset", str(error))
        graph.queries[name] = query
        graph.install_queries([name])
        try:
            actual = graph.run_query(name, find_example_arguments(query, example_path, manual_text))
        except GsqlError as error:
            return CalibrationOutcome("inside the subset, but failed", str(error))
        is_ordered = "ORDER BY" in query_text or "Heap" in query_text
        if not is_equivalent(actual, expected, original_labels, is_ordered):
            detail = f"{actual}\n    recorded: {expected}"
            return CalibrationOutcome("inside the subset, but differs", detail)
    return CalibrationOutcome("reproduced")


def is_equivalent(actual, expected, original_labels, is_ordered, depth=0):
    """Return True if the interpreter's JSON value `actual` matches the recorded `expected`.

    `original_labels` maps generated PRINT labels to the recorded keys. The outermost list, which
    has one item for each PRINT, is compared in order; nested lists only if `is_ordered` is set.
    Floats are compared within `FLOAT_TOLERANCE`, and strings ignoring case.
    """

    def is_item_equivalent(actual_item, expected_item):
        return is_equivalent(actual_item, expected_item, original_labels, is_ordered, depth + 1)

    if isinstance(actual, dict) and isinstance(expected, dict):
        actual = {
            normalise_key(original_labels.get(key, key)): value for key, value in actual.items()
        }
        expected = {normalise_key(key): value for key, value in expected.items()}
        for key in expected.keys() - actual.keys():
            if "@" in key or not key.endswith(OMITTED_ATTRIBUTE_SUFFIXES):
                return False
        return all(
            key in expected and is_item_equivalent(actual[key], expected[key]) for key in actual
        )
    if isinstance(actual, list) and isinstance(expected, list):
        if len(actual) != len(expected):
            return False
        if is_ordered or depth == 0:
            return all(map(is_item_equivalent, actual, expected))
        unmatched_items = list(expected)
        for actual_item in actual:
            for index, expected_item in enumerate(unmatched_items):
                if is_item_equivalent(actual_item, expected_item):
                    del unmatched_items[index]
                    break
            else:
                return False
        return True
    if isinstance(actual, float) and isinstance(expected, int | float):
        return math.isclose(actual, expected, rel_tol=FLOAT_TOLERANCE, abs_tol=FLOAT_TOLERANCE)
    if isinstance(actual, str) and isinstance(expected, str):
        return actual.lower() == expected.lower()
    return actual == expected


def normalise_key(key):
    """Lower-case `key`, and remove its whitespace, underscores and quotes.

    The vendor changed the examples' names to snake case after it recorded their output.
    """
    return re.sub(r'[\s_"]', "", key).lower()


def print_outcomes(title, outcomes, verbose):
    """Print the count of each category in `outcomes`, which are pairs of (path, outcome).

    If `verbose` is set, also print each outcome.
    """
    print(f"{title}: {len(outcomes)}")
    for category, count in Counter(outcome.category for _, outcome in outcomes).most_common():
        print(f"  {count:4} {category}")
    if verbose:
        for path, outcome in outcomes:
            print(f"    {path.parent.name}/{path.name}: {outcome.category} {outcome.detail}")


def main():
    """Report how many vendor queries parse, are reproduced, and use each shipped construct."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("docs_directory", type=Path, help="a checkout of gsql-docs")
    parser.add_argument(
        "algorithms_directory", type=Path, help="a checkout of gsql-graph-algorithms"
    )
    parser.add_argument("--verbose", action="store_true", help="print the outcome of each file")
    options = parser.parse_args()

    appendix_directory = options.docs_directory / "modules/appendix"
    example_paths = sorted(appendix_directory.glob("examples/**/*.gsql"))
    library_paths = sorted(options.algorithms_directory.glob("**/*.gsql"))
    manual_paths = sorted(options.docs_directory.glob("modules/**/*.adoc"))
    manual_text = "\n".join(map(read_text, manual_paths))

    paths_by_source = {"the reference": example_paths, "the algorithm library": library_paths}
    for source, paths in paths_by_source.items():
        original_outcomes = []
        rewritten_outcomes = []
        for path in paths:
            for query_text in read_queries(path):
                rewritten_text, _ = rewrite_query(query_text)
                original_outcomes.append((path, try_parse(query_text)))
                rewritten_outcomes.append((path, try_parse(rewritten_text)))
        print_outcomes(f"Queries of {source}, as written", original_outcomes, verbose=False)
        print_outcomes(f"Queries of {source}, rewritten", rewritten_outcomes, options.verbose)

    graphs_page = read_text(appendix_directory / "pages/example-graphs.adoc")
    graph_definitions = parse_example_graphs(graphs_page)
    replay_outcomes = [
        (path, replay_example(path, graph_definitions.get(path.parent.name), manual_text))
        for path in example_paths
        if get_results_path(path).exists()
    ]
    print_outcomes("Examples with recorded output, rewritten", replay_outcomes, options.verbose)

    print("Vendor files and code blocks that use each shipped construct:")
    # A line of four hyphens delimits a code block in AsciiDoc.
    texts = [*map(read_text, example_paths + library_paths), *manual_text.split("\n----")]
    for construct, pattern in CONSTRUCT_PATTERNS.items():
        usage_count = sum(bool(re.search(pattern, text)) for text in texts)
        print(f"  {usage_count:4} {construct}")


if __name__ == "__main__":
    main()
