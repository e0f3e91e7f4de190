"""Faults that a test can inject with `FakeTigerGraph.inject_fault`.

A fault is a function of a request and `default_handler`, the function that would handle the request
normally. It returns a response, or None to close the connection without one.
"""

import json
from dataclasses import replace

from tests.support.fake_tigergraph.messages import (
    BAD_GATEWAY,
    ENGINE_DOWN,
    GATEWAY_TIMEOUT,
    FakeTigerGraphResponse,
    make_error_response,
    make_json_response,
    make_success_response,
)

NGINX_TIMEOUT_MILLISECONDS = 72_000 * 1000


def make_response_fault(response):
    """Return a fault that sends `response` without handling the request."""
    return lambda request, default_handler: response


def make_rewrite_fault(old_text, new_text):
    """Return a fault that replaces the first `old_text` in a request's body, then handles it."""

    def rewrite_request(request, default_handler):
        body = request.body.replace(old_text, new_text, 1)
        return default_handler(replace(request, body=body))

    return rewrite_request


def make_stale_count_fault(count_name, deficits):
    """Return a fault that subtracts from the value `count_name` in a query's result.

    Each request subtracts the next of `deficits`, or 0 once they are exhausted.
    """
    remaining_deficits = iter(deficits)

    def report_stale_count(request, default_handler):
        [counts] = json.loads(default_handler(request).body)["results"]
        counts[count_name] -= next(remaining_deficits, 0)
        return make_success_response([counts])

    return report_stale_count


def drop_response(request, default_handler):
    """Handle `request`, and then close the connection without sending the response."""
    default_handler(request)


def simulate_nonterminating_query(request, default_handler):
    """Send the error of the timeout that would expire first: the request's or nginx's."""
    if int(request.headers["gsql-timeout"]) < NGINX_TIMEOUT_MILLISECONDS:
        return send_query_timeout(request, default_handler)
    return GATEWAY_TIMEOUT


# The GSQL server reports a rejected statement as plain text, with the HTTP status 200.
PRIVILEGE_ERROR = "User 'ada' does not have the permission to run the command: READ_SCHEMA."

close_connection = make_response_fault(None)
send_bad_gateway = make_response_fault(BAD_GATEWAY)
send_proxy_not_found = make_response_fault(
    FakeTigerGraphResponse("<html><h1>404 Not Found</h1></html>", 404, "text/html")
)
send_privilege_error = make_response_fault(FakeTigerGraphResponse(PRIVILEGE_ERROR))
send_engine_down = make_response_fault(ENGINE_DOWN)
send_query_timeout = make_response_fault(
    make_error_response("REST-3002", "The query didn't finish: it exceeded the timeout threshold.")
)
send_install_failure = make_response_fault(
    make_json_response(error=False, message="FAILED: the compiler ran out of memory")
)
send_empty_results = make_response_fault(make_success_response([]))
# Makes CREATE QUERY fail its semantic check, so that the server saves it as a draft query.
inject_semantic_error = make_rewrite_fault("PRINT ", "PRINT @@undeclared AS undeclared, ")
