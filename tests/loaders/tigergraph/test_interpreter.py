"""Tests of the GSQL interpreter in `tests/support/gsql/`: its results and its errors."""

import pytest

from tests.support.gsql import GsqlDatabase, GsqlError
from tests.support.paths import REPOSITORY_ROOT

pytestmark = pytest.mark.tigergraph

GSQL_DIRECTORY = REPOSITORY_ROOT / "gsql"
SETUP_COMMANDS = r"""
CREATE GRAPH G()
USE GRAPH G
CREATE SCHEMA_CHANGE JOB types FOR GRAPH G {
  ADD VERTEX User (PRIMARY_ID name STRING, idx INT, score DOUBLE)
    WITH primary_id_as_attribute="true";
  ADD VERTEX Topic (PRIMARY_ID name STRING);  // A comment may hold a }.
  ADD UNDIRECTED EDGE knows (FROM User, TO User, weight INT);
}
RUN SCHEMA_CHANGE JOB types
CREATE LOADING JOB load_rows FOR GRAPH G {
  DEFINE FILENAME users;
  DEFINE FILENAME pairs;
  LOAD users TO VERTEX User VALUES ($0, $1, _);
  LOAD pairs TO EDGE knows VALUES ($0, $1, $2) USING VERTEX_MUST_EXIST="true";
}
"""
# `create_query` puts these declarations at the start of every query.
DECLARATIONS = """
TYPEDEF TUPLE<INT major, INT minor> Pair;
SumAccum<INT> @x, @y, @@x;
MaxAccum<INT> @@maximum;
MaxAccum<Pair> @@max_pair;
ListAccum<INT> @@sequence;
MapAccum<INT, SumAccum<INT>> @@sums, @sums;
MapAccum<INT, MinAccum<INT>> @@minima;
HeapAccum<Pair>(2, major DESC, minor) @@heap;
INT n = 0;
Users = {User.*};
"""
SELECT_USERS = "S = SELECT s FROM Users:s"
SELECT_EDGES = "S = SELECT s FROM Users:s -(knows:e)- User:t"


def make_path_database(seed=0):
    """Return a database whose graph G has the path ada - null - 1911 and the isolated user zed."""
    database = GsqlDatabase(seed)
    database.execute(SETUP_COMMANDS)
    graph = database.graphs["G"]
    graph.run_loading_job("load_rows", "users", "ada,0\nnull,1\n1911,2\nzed,3\n", ",", "\n")
    graph.run_loading_job("load_rows", "pairs", "ada,null,5\n1911,null,7\n", ",", "\n")
    return database


def create_query(database, body, parameters=""):
    """Create or replace the query `q` with the statements `body`, and return the output."""
    header = f"CREATE OR REPLACE QUERY q({parameters}) FOR GRAPH G SYNTAX V2"
    return database.execute(f"USE GRAPH G\n{header} {{ {DECLARATIONS} {body} }}")


def run_query(body, parameters="", arguments=None, database=None):
    """Create, install and run a query, and return a dict for each PRINT in `body`."""
    database = database or make_path_database()
    output = create_query(database, body, parameters)
    assert "Successfully created queries: [q]" in output, output
    database.graphs["G"].install_queries(["q"])
    return database.graphs["G"].run_query("q", arguments)


@pytest.mark.parametrize(
    ("statements", "expression", "expected"),
    [
        ("", "7 / 2 * 10 + 7 % 2", 31),
        ("", "-7 / 2 * 10 + -7 % 2", -31),
        ("", "1.0 * 7 / 2", 3.5),
        ("", "sqrt(2)", 1.414214),
        ("", "1.0 * pow(0.1, 1) == 0.1", False),
        ("", "NOT 1 > 2 AND (FALSE OR TRUE)", True),
        ("", '"a // b"', "a // b"),
        ("", "@@maximum", -(2**63)),
        ("", "@@heap.top()", {"major": 0, "minor": 0}),
        ("FOREACH i IN RANGE[1, 3] DO @@sequence += i; END;", "@@sequence", [1, 2, 3]),
        ("WHILE TRUE LIMIT 4 DO n = n + 1; END;", "n", 4),
        ("WHILE TRUE LIMIT 4 DO n = n + 1; IF n == 2 THEN BREAK; END; END;", "n", 2),
        ("IF n > 0 THEN n = 1; ELSE IF n == 0 THEN n = 2; ELSE n = 3; END;", "n", 2),
        (f"{SELECT_EDGES} ACCUM @@x += e.weight;", "@@x", 24),
        (f"{SELECT_EDGES} ACCUM @@x += @@x + 1;", "@@x", 4),
        (f"{SELECT_EDGES} ACCUM s.@x += 1, @@x += t.@x;", "@@x", 0),
        (f"{SELECT_EDGES} POST-ACCUM @@x += 1;", "@@x", 3),
        (f"{SELECT_EDGES} ACCUM s.@x += e.weight POST-ACCUM @@maximum += s.@x;", "@@maximum", 12),
        (f"{SELECT_EDGES} ACCUM s.@x += 1 HAVING s.@x == 1;", "S.size()", 2),
        (f"{SELECT_USERS} POST-ACCUM s.@x = 2, s.@y = s.@x, @@x += s.@y;", "@@x", 8),
        (f"{SELECT_USERS} ACCUM INT i = 1, i = i + 1, @@x += i;", "@@x", 8),
        (f"{SELECT_USERS} ACCUM @@sums += (s.idx % 2 -> s.idx);", "@@sums", {"0": 2, "1": 4}),
        (f"{SELECT_USERS} ACCUM @@minima += (s.idx % 2 -> s.idx);", "@@minima.get(1)", 1),
        (
            f"{SELECT_USERS} ACCUM @@max_pair += Pair(s.idx / 2, -s.idx);",
            "@@max_pair",
            {"major": 1, "minor": -2},
        ),
        (
            f"{SELECT_USERS} ACCUM @@heap += Pair(s.idx / 2, s.idx); @@heap.pop();",
            "@@heap.top().minor",
            3,
        ),
        (f"{SELECT_USERS} ACCUM @@heap += Pair(s.idx, 0);", "@@heap.size()", 2),
        (f"{SELECT_EDGES}; T = Users MINUS S;", "T.size()", 1),
        (f"{SELECT_EDGES}; T = S UNION Users INTERSECT S;", "T.size()", 3),
    ],
)
def test_expression_has_expected_value(statements, expression, expected):
    for seed in range(3):
        results = run_query(
            f"{statements} PRINT {expression} AS result;", database=make_path_database(seed)
        )
        assert results == [{"result": expected}]


def test_print_preserves_order_by():
    [result] = run_query(f"{SELECT_USERS} ORDER BY s.idx DESC LIMIT 2; PRINT S[S.idx AS idx];")
    assert result["S"] == [
        {"v_id": "zed", "v_type": "User", "attributes": {"idx": 3}},
        {"v_id": "1911", "v_type": "User", "attributes": {"idx": 2}},
    ]


def test_attribute_writes_apply_when_query_ends():
    database = make_path_database()
    body = (
        f"{SELECT_USERS} POST-ACCUM s.idx = 10; "
        f"{SELECT_USERS} ACCUM @@x += s.idx; PRINT @@x AS total;"
    )
    assert run_query(body, database=database) == [{"total": 6}]
    assert run_query(body, database=database) == [{"total": 40}]


# With 40 extra users, `shuffle_items` uses its algorithm for long lists.
@pytest.mark.parametrize("extra_user_count", [0, 40])
def test_seed_determines_row_order(extra_user_count):
    def get_row_order(seed):
        database = make_path_database(seed)
        for index in range(extra_user_count):
            database.graphs["G"].upsert_vertex("User", f"u{index}", {"idx": 4 + index})
        body = f"{SELECT_USERS} ACCUM @@sequence += s.idx; PRINT @@sequence AS result;"
        return tuple(run_query(body, database=database)[0]["result"])

    assert get_row_order(1) == get_row_order(1)
    assert sorted(get_row_order(1)) == list(range(4 + extra_user_count))
    assert len(set(map(get_row_order, range(6)))) > 3


@pytest.mark.parametrize(
    ("body", "expected_error"),
    [
        ("n = 1e-6;", "exponent literals"),
        ("n = 1.5;", "expected INT, found DOUBLE"),
        ("n = 1.5 % 2;", "cannot compute"),
        ("n = 1", "syntax error"),
        ("n = missing;", "missing is not declared"),
        ("target = {User.*};", "reserved word"),
        ("Friend = {User.*};", "reserved word"),  # `friend` is a C++ keyword.
        ("INT misplaced = 0;", "out of order"),
        ("BREAK;", "outside a loop"),
        ("WHILE TRUE DO n = 1; END;", "WHILE without LIMIT"),
        ("WHILE TRUE LIMIT n + 1 DO n = 1; END;", "syntax error"),
        ("WHILE TRUE LIMIT 1 DO SumAccum<INT> @z; END;", "inside a block"),
        ("IF TRUE THEN T = {User.*}; END; T = {Topic.*};", "expected vertex set<User>"),
        ("PRINT n;", "PRINT without AS"),
        ("Users = {Topic.*};", "expected vertex set<User>"),
        ("S = {Unknown.*};", "Unknown does not exist"),
        ("S = SELECT s FROM User:s;", "a vertex type as the source"),
        ("S = SELECT s FROM Users:s -(knows:e)-> User:t;", "an arrow outside"),
        ("S = SELECT s FROM Users:s -(knows:e)- Topic:t;", "does not join"),
        (f"{SELECT_EDGES} -(knows:f)- User:u;", "more than one hop"),
        (f"{SELECT_USERS} WHERE s.age > 0;", "no attribute age"),
        (f"{SELECT_USERS} WHERE s.idx;", "expected BOOL"),
        (f"{SELECT_USERS} WHERE s.@z > 0;", "@z is not declared"),
        (f"{SELECT_USERS} ACCUM s.@x += 1,;", "syntax error"),
        (f"{SELECT_USERS} ACCUM s.@x = 1;", "legal only in POST-ACCUM"),
        (f"{SELECT_USERS} ACCUM s.@sums.clear();", "legal only in POST-ACCUM"),
        (f"{SELECT_USERS} ACCUM s.idx = 1;", "outside POST-ACCUM"),
        (f"{SELECT_USERS} ACCUM n = 1;", "n cannot be assigned in ACCUM"),
        (f"{SELECT_USERS} POST-ACCUM @@x = 1;", "legal only in the query body"),
        (f"{SELECT_USERS} POST-ACCUM @@sums.clear();", "legal only in the query body"),
        (f'{SELECT_USERS} POST-ACCUM s.name = "x";', "that can be assigned"),
        (f"{SELECT_USERS} POST-ACCUM s.@x += 1, s.@y = s.@x;", "is read in the POST-ACCUM"),
        (f"{SELECT_USERS} POST-ACCUM s.@y = @@x, @@x += 1;", "is read in the POST-ACCUM"),
        (f"{SELECT_USERS} POST-ACCUM s.@y = s.@x';", "primed"),
        (f"{SELECT_USERS} POST-ACCUM s.@x = 1 POST-ACCUM s.@y = 1;", "more than one POST-ACCUM"),
        (f"{SELECT_EDGES} POST-ACCUM s.@x = t.idx;", "other than the selected"),
        (f"{SELECT_EDGES} ORDER BY t.idx;", "t is not declared"),
        (f"{SELECT_USERS} WHERE s.outdegree() > 0;", "the method outdegree"),
    ],
)
def test_invalid_query_is_rejected(body, expected_error):
    output = create_query(make_path_database(), body)
    assert "Saved as draft query with type/semantic error: [q]" in output
    assert expected_error in output


@pytest.mark.parametrize(
    ("expression", "expected_error"),
    [
        ("1 / n", "division by zero"),
        ("1 % n", "division by zero"),
        ("1.0 / n", "division by zero"),
        ("@@sums.get(1)", "missing key"),
        ("@@max_pair.major", "before it had a value"),
        ("4294967296 * 4294967296", "overflowed"),
        ("sqrt(-1)", "domain|nonnegative"),
    ],
)
def test_undefined_behaviour_raises(expression, expected_error):
    with pytest.raises(GsqlError, match=expected_error):
        run_query(f"PRINT {expression} AS result;")


def test_reading_unassigned_vertex_set_raises():
    with pytest.raises(GsqlError, match="before it was assigned"):
        run_query("IF FALSE THEN T = {User.*}; END; n = T.size();")


def test_arguments_are_parsed_from_client_json():
    results = run_query(
        "S = {users}; PRINT user AS user, S.size() AS user_count, ratio AS ratio, text AS text;",
        "VERTEX<User> user, SET<VERTEX<User>> users, STRING text, DOUBLE ratio = 0.5",
        {"user": {"id": "null"}, "users": [{"id": "ada"}, {"id": "?"}], "text": "5%25"},
    )
    assert results == [{"user": "null", "user_count": 1, "ratio": 0.5, "text": "5%"}]


@pytest.mark.parametrize(
    ("parameters", "arguments", "expected_error"),
    [
        ("INT k", {}, "has no value"),
        ("INT k", {"k": 1.5}, "must be INT"),
        ("", {"k": 1}, "has no parameter"),
        ("VERTEX<User> k", {"k": {"id": "?"}}, "Failed to convert user vertex id"),
    ],
)
def test_invalid_arguments_raise(parameters, arguments, expected_error):
    with pytest.raises(GsqlError, match=expected_error):
        run_query("", parameters, arguments)


def test_foreach_over_vertex_set_parameter_is_rejected():
    output = create_query(
        make_path_database(), "FOREACH user IN users DO n = 1; END;", "SET<VERTEX<User>> users"
    )
    assert "FOREACH over a SET<VERTEX> parameter" in output


@pytest.mark.parametrize(
    ("body", "expected_output"),
    [
        ("Users = {User.*}; PRINT Users.size() AS n;", "Successfully created"),
        ("Users = {User.*}; S = SELECT s FROM Users:s WHERE s.size() > 0;", "the method size"),
        ("Users = {User.*}; S = SELECT s FROM Users:s WHERE s.neighbors();", "method neighbors"),
        ('PRINT evaluate("TRUE") AS result;', "the function evaluate"),
        ("MapAccum<INT, SetAccum<INT>> @@nested;", "SetAccum as the value of a map"),
    ],
)
def test_distributed_query_accepts_only_supported_forms(body, expected_output):
    header = "CREATE DISTRIBUTED QUERY q() FOR GRAPH G SYNTAX V2"
    assert expected_output in make_path_database().execute(f"USE GRAPH G\n{header} {{ {body} }}")


def test_failed_replacement_keeps_query_and_successful_one_uninstalls_it():
    database = make_path_database()
    run_query("PRINT 1 AS result;", database=database)
    create_query(database, "PRINT undeclared AS result;")
    assert database.graphs["G"].run_query("q", {}) == [{"result": 1}]
    create_query(database, "PRINT 2 AS result;")
    with pytest.raises(GsqlError, match="not installed"):
        database.graphs["G"].run_query("q", {})


def test_loading_job_counts_invalid_rows():
    graph = make_path_database().graphs["G"]
    assert graph.run_loading_job("load_rows", "users", "a,1\nb,3.0\n,2\nc\n\n", ",", "\n") == {
        "fileLevel": {"validLine": 3, "notEnoughToken": 1, "emptyLine": 1},
        "objectLevel": {
            "vertex": [
                {"typeName": "User", "validObject": 1, "invalidAttribute": 1, "noIdFound": 1}
            ],
            "edge": [],
        },
    }
    assert graph.run_loading_job("load_rows", "unknown", "a,1\n", ",", "\n") is None


def test_edge_is_undirected_and_deleted_with_its_vertex():
    database = make_path_database()
    graph = database.graphs["G"]
    graph.run_loading_job("load_rows", "pairs", "null,ada,1\nada,unknown,100\n", ",", "\n")
    assert graph.delete_vertices("User", ["1911", "unknown"]) == 1
    assert run_query(
        f"{SELECT_EDGES} ACCUM @@x += e.weight; PRINT @@x AS result;", database=database
    ) == [{"result": 2}]
    assert graph.delete_vertices("User") == 3
    assert graph.count_vertices("User") == 0


@pytest.mark.parametrize(
    ("command", "expected_output"),
    [
        ("ls", "  - VERTEX User(PRIMARY_ID name STRING, idx INT, score DOUBLE)"),
        ("USE GRAPH H\nDROP JOB *", "Graph 'H' does not exist."),
        ("DROP ALL", "outside the subset"),
        ("DROP GRAPH G", "still depend"),
        ("DROP QUERY *\nDROP JOB *\nDROP GRAPH G", "The graph G is dropped"),
        ("RUN SCHEMA_CHANGE JOB types", "used by another object"),
        (
            "CREATE SCHEMA_CHANGE JOB j FOR GRAPH G {ADD VERTEX V (PRIMARY_ID key STRING);}",
            "'key' is a reserved word",
        ),
        (
            "CREATE LOADING JOB j FOR GRAPH G "
            "{DEFINE FILENAME f; LOAD f TO VERTEX User VALUES ($0, $1);}",
            "takes 3 VALUES, not 2",
        ),
    ],
)
def test_command_returns_expected_output(command, expected_output):
    assert expected_output in make_path_database().execute(f"USE GRAPH G\n{command}")


@pytest.mark.parametrize(
    "path", sorted(GSQL_DIRECTORY.glob("queries/*.gsql")), ids=lambda path: path.stem
)
def test_every_shipped_query_compiles(path):
    commands = [
        "CREATE GRAPH Reddit()\nUSE GRAPH Reddit",
        (GSQL_DIRECTORY / "schema.gsql").read_text(),
        "RUN SCHEMA_CHANGE JOB add_types",
        (GSQL_DIRECTORY / "loading.gsql").read_text(),
        path.read_text(),
    ]
    assert f"Successfully created queries: [{path.stem}]" in GsqlDatabase().execute(
        "\n".join(commands)
    )
