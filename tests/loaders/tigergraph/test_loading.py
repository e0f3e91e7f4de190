"""Loading replaces the stored graph, and detects rows that the server did not store."""

from itertools import cycle

import pytest

from subatlas_loaders.tigergraph import loading
from subatlas_loaders.tigergraph.loading import push_graph
from subatlas_loaders.tigergraph.server import TigerGraphError
from tests.support.fake_tigergraph import faults
from tests.support.fake_tigergraph.messages import make_success_response
from tests.support.fake_tigergraph.server import FakeTigerGraph
from tests.support.small_graphs import make_reply_chain, read_stored_users

pytestmark = pytest.mark.tigergraph


def test_edge_case_names_keep_spelling_and_index(deployed_connection):
    names = ["null", "1911", "NaN", "Ada", "ada", "o'hara, jr", "50%+é\u2028雪"]
    push_graph(deployed_connection, make_reply_chain(names))
    assert read_stored_users(deployed_connection) == {
        name: index for index, name in enumerate(names)
    }


def test_each_edge_is_sent_once_with_integer_weight(
    fake_server: FakeTigerGraph, deployed_connection
):
    push_graph(deployed_connection, make_reply_chain())
    assert [request.body for request in fake_server.find_requests("ddl.*reply_rows")] == [
        "ada\tbob\t2\nbob\tcy\t2\n"
    ]


def test_batch_size_is_bounded(fake_server: FakeTigerGraph, deployed_connection, monkeypatch):
    monkeypatch.setattr(loading, "CHARACTERS_PER_BATCH", 50)
    monkeypatch.setattr(loading, "ENTRIES_PER_SLICE", 7)
    push_graph(deployed_connection, make_reply_chain([f"user{index}" for index in range(30)]))
    assert max(len(request.body) for request in fake_server.find_requests("/ddl/")) < 70
    assert deployed_connection.run_query("census")["replies"] == 2 * 29


@pytest.mark.parametrize("users", [["bob", "dee"], ["dee"], []])
def test_smaller_reload_removes_stale_users(deployed_connection, users):
    push_graph(deployed_connection, make_reply_chain())
    push_graph(deployed_connection, make_reply_chain(users))
    assert read_stored_users(deployed_connection).keys() == set(users)


@pytest.mark.parametrize("name", ["", " ada", "ada ", "a\tb", "a\nb", "a\rb", 'a"b', "a\ud800"])
def test_invalid_name_is_rejected_before_any_request(fake_server: FakeTigerGraph, connection, name):
    fake_server.requests.clear()
    with pytest.raises(TigerGraphError, match="cannot load the user"):
        push_graph(connection, make_reply_chain(["bob", name]))
    assert fake_server.requests == []


@pytest.mark.parametrize(
    "fault", [faults.drop_response, faults.send_bad_gateway, faults.send_engine_down]
)
def test_retried_batch_is_idempotent(fake_server: FakeTigerGraph, deployed_connection, fault):
    fake_server.inject_fault("ddl.*reply_rows", fault, times=2)
    push_graph(deployed_connection, make_reply_chain())
    assert deployed_connection.run_query("census")["replies"] == 4


def test_retries_are_bounded(fake_server: FakeTigerGraph, deployed_connection):
    fake_server.inject_fault("/ddl/", faults.send_bad_gateway)
    with pytest.raises(TigerGraphError, match=r"load user_rows.*502 Bad Gateway"):
        push_graph(deployed_connection, make_reply_chain())


@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize(
    ("corrupt_suffix", "reason"), [("\t2.0\n", "invalidAttribute"), ("\n", "notEnoughToken")]
)
def test_rejected_rows_are_reported_in_both_statistics_formats(
    fake_server: FakeTigerGraph, deployed_connection, is_flat, corrupt_suffix, reason
):
    fake_server.endpoints.uses_flat_statistics = is_flat
    fake_server.inject_fault("ddl.*reply_rows", faults.make_rewrite_fault("\t2\n", corrupt_suffix))
    with pytest.raises(TigerGraphError, match=rf"load reply_rows.*1 of 2 rows \({reason}: 1"):
        push_graph(deployed_connection, make_reply_chain())


def test_empty_results_raise_error(fake_server: FakeTigerGraph, deployed_connection):
    fake_server.inject_fault("/ddl/", faults.send_empty_results)
    with pytest.raises(TigerGraphError, match=r"load user_rows.*returned no statistics"):
        push_graph(deployed_connection, make_reply_chain())


def test_missing_counters_default_to_zero(fake_server: FakeTigerGraph, deployed_connection):
    fake_server.inject_fault(
        "/ddl/",
        faults.make_response_fault(
            make_success_response([{"statistics": {"parsingStatistics": {}}}])
        ),
    )
    with pytest.raises(TigerGraphError, match="0 of 3 rows"):
        push_graph(deployed_connection, make_reply_chain())


def test_census_detects_wrong_edge_weights(fake_server: FakeTigerGraph, deployed_connection):
    fake_server.inject_fault("ddl.*reply_rows", faults.make_rewrite_fault("\t2\n", "\t7\n"))
    with pytest.raises(TigerGraphError, match=r"confirm the load.*9 replies instead of 4"):
        push_graph(deployed_connection, make_reply_chain())


def test_polling_continues_while_counts_change(fake_server: FakeTigerGraph, deployed_connection):
    count_deficits = [3] * 10 + [2] * 10 + [1] * 10
    fake_server.inject_fault(
        "query/.*census", faults.make_stale_count_fault("replies", count_deficits)
    )
    push_graph(deployed_connection, make_reply_chain())
    assert len(fake_server.find_requests("query/.*census")) == len(count_deficits) + 1


def test_counts_that_never_stabilise_fail_load(
    fake_server: FakeTigerGraph, deployed_connection, monkeypatch
):
    monkeypatch.setattr(loading, "MAX_POLL_COUNT", 30)
    fake_server.inject_fault(
        "query/.*census", faults.make_stale_count_fault("replies", cycle([1, 2]))
    )
    with pytest.raises(TigerGraphError, match=r"confirm the load.*another build"):
        push_graph(deployed_connection, make_reply_chain())
    assert len(fake_server.find_requests("query/.*census")) == 30


def test_stale_counts_do_not_fail_valid_load(fake_server: FakeTigerGraph, deployed_connection):
    fake_server.inject_fault(
        "builtins",
        faults.make_response_fault(make_success_response([{"v_type": "User", "count": 0}])),
    )
    fake_server.inject_fault(
        "census",
        faults.make_response_fault(
            make_success_response([deployed_connection.run_query("census")])
        ),
        times=1,
    )
    push_graph(deployed_connection, make_reply_chain())
    assert deployed_connection.run_query("census")["users"] == 3
