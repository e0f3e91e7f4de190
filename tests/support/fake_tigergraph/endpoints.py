"""TigerGraph's HTTP endpoints, implemented on the GSQL interpreter."""

import json
import re
from urllib.parse import unquote

from tests.support.fake_tigergraph.messages import (
    BAD_GATEWAY,
    ENGINE_DOWN,
    FakeTigerGraphResponse,
    make_error_response,
    make_json_response,
    make_not_found_response,
    make_success_response,
)
from tests.support.gsql import GsqlError
from tests.support.gsql.graph import GsqlGraph

VERSION_TEXT = (
    "TigerGraph RESTPP:\n --- Version --- \nTigerGraph version: 4.2.5\n"
    "product release_4.2.5_01-01-2026 0000000 2026-01-01 00:00:00 +0000\n"
)
DEFAULT_RESPONSE_LIMIT_BYTES = 32_000_000


class GraphNotFoundError(Exception):
    """A request names a graph that does not exist. The argument is the graph's name."""


class FakeEndpoints:
    """The request handlers for `database`. Tests set the public attributes to vary them."""

    def __init__(self, database):
        self.database = database
        self.uses_flat_statistics = False
        """If True, a load reports its statistics in one object, without `parsingStatistics`."""
        self.installs_synchronously = False
        """If True, an install completes within its request, with no request id to poll."""
        self.restart_failure_count = 1
        """In a restart, the number of requests that fail for REST++, and then for the engine."""
        self.running_queries = []
        """The requests of the queries that are still running after their connections closed."""
        self._install_requests = []
        self._remaining_rest_failure_count = 0
        self._remaining_engine_failure_count = 0
        # A pattern's groups are passed to its handler, after the request.
        self._routes = {
            r"GET /restpp/echo/?": self.handle_echo,
            r"GET /restpp/version": self.get_version,
            r"POST /gsql/v1/statements": self.execute_statements,
            r"GET /gsql/v1/queries/install": self.start_install,
            r"GET /gsql/v1/queries/install/(\d+)": self.finish_install,
            r"POST /restpp/ddl/(\w+)": self.run_loading_job,
            r"POST /restpp/query/(\w+)/(\w+)": self.run_query,
            r"GET /restpp/abortquery/(\w+)": self.abort_queries,
            r"POST /restpp/builtins/(\w+)": self.get_vertex_counts,
            r"POST /restpp/graph/(\w+)": self.upsert_vertices,
            r"DELETE /restpp/graph/(\w+)/vertices/(\w+)(?:/(.+)|/)?": self.delete_vertices,
        }

    def dispatch_request(self, request):
        """Return the response to `request`, which has already been authenticated."""
        if error_response := self._simulate_restart(request):
            return error_response
        for pattern, handler in self._routes.items():
            if match := re.fullmatch(pattern, f"{request.method} {request.path}"):
                try:
                    return handler(request, *match.groups())
                except GraphNotFoundError as exception:
                    return make_error_response(
                        "REST-1004", f"The graph {exception} is not found.", 404
                    )
                except GsqlError as exception:
                    return make_error_response("REST-30000", str(exception), 400)
        return make_not_found_response(request)

    def handle_echo(self, request):
        return make_success_response(message="Hello GSQL")

    def get_version(self, request):
        return make_success_response(message=VERSION_TEXT)

    def execute_statements(self, request):
        """Run the GSQL commands in the body. Creating the first graph starts a restart."""
        had_graphs = bool(self.database.graphs)
        output = self.database.execute(request.body)
        if self.database.graphs and not had_graphs:
            self._remaining_rest_failure_count = self.restart_failure_count
            self._remaining_engine_failure_count = self.restart_failure_count
            output = f"Restarting gse gpe restpp ...\n{output}"
        return FakeTigerGraphResponse(output)

    def start_install(self, request):
        """Submit an install and return its request id, unless `installs_synchronously` is set."""
        graph_name = request.query["graph"]
        query_names = request.query["queries"].split(",")
        if self.installs_synchronously:
            self._get_graph(graph_name).install_queries(query_names)
            return make_json_response(error=False, message="Query installed successfully")
        self._install_requests.append((graph_name, query_names))
        request_id = str(len(self._install_requests))
        return make_json_response(error=False, message="Submitted", requestId=request_id)

    def finish_install(self, request, request_id):
        """Complete an install at its first poll, because the client sleeps 10 s between polls."""
        graph_name, query_names = self._install_requests[int(request_id) - 1]
        try:
            self._get_graph(graph_name).install_queries(query_names)
        except GsqlError as exception:
            return make_json_response(error=False, message=f"FAILED: {exception}")
        return make_json_response(error=False, message="SUCCESS")

    def run_loading_job(self, request, graph_name):
        """Load the body with the job that the query string names, and return the statistics."""
        parsing_statistics = self._get_graph(graph_name).run_loading_job(
            job_name=request.query["tag"],
            file_tag=request.query["filename"],
            text=request.body,
            separator=request.query.get("sep", ","),
            line_terminator=request.query.get("eol", "\n"),
        )
        if parsing_statistics is None:
            return make_success_response([])
        if self.uses_flat_statistics:
            statistics = parsing_statistics["fileLevel"] | parsing_statistics["objectLevel"]
        else:
            statistics = {"parsingStatistics": parsing_statistics}
        return make_success_response([{"sourceFileName": "Online_POST", "statistics": statistics}])

    def run_query(self, request, graph_name, query_name):
        """Run an installed query on the JSON arguments in the body."""
        graph = self._get_graph(graph_name)
        if query_name not in graph.queries:
            return make_not_found_response(request)
        if not graph.is_installed(query_name):
            message = f"Query endpoint '/query/{graph_name}/{query_name}' is disabled."
            return make_error_response("REST-1005", message)
        arguments = json.loads(request.body or "{}", parse_float=_parse_fixed_point)
        response = make_success_response(graph.run_query(query_name, arguments))
        limit_bytes = int(request.headers.get("response-limit", DEFAULT_RESPONSE_LIMIT_BYTES))
        if len(response.body) > limit_bytes:
            return make_error_response("REST-4000", "The query response size exceeds the limit.")
        return response

    def detach_query(self, request, default_handler):
        """Close the connection, and leave the query running until `finish_queries` (a fault)."""
        self.running_queries.append(request)

    def finish_queries(self):
        """Run the detached queries now, since a query writes its attributes only when it ends."""
        while self.running_queries:
            self.dispatch_request(self.running_queries.pop(0))

    def abort_queries(self, request, graph_name):
        """Discard the detached queries of `graph_name`. Only `requestid=all` aborts any."""
        self._get_graph(graph_name)  # Raises if the graph does not exist.
        aborted_queries = []
        if request.query.get("requestid") == "all":
            prefix = f"/restpp/query/{graph_name}/"
            aborted_queries = [
                query for query in self.running_queries if query.path.startswith(prefix)
            ]
        self.running_queries = [
            query for query in self.running_queries if query not in aborted_queries
        ]
        return make_success_response(
            [{"aborted_queries": [{"url": query.path} for query in aborted_queries]}]
        )

    def get_vertex_counts(self, request, graph_name):
        """Count the vertices of the type that the body names, or of each type for `*`."""
        graph = self._get_graph(graph_name)
        requested_type = request.parse_json()["type"]
        type_names = graph.vertex_types if requested_type == "*" else [requested_type]
        return make_success_response(
            [{"v_type": name, "count": graph.count_vertices(name)} for name in type_names]
        )

    def upsert_vertices(self, request, graph_name):
        """Upsert the body's `{"vertices": {type: {id: {attribute: {"value": ...}}}}}`."""
        accepted_count = 0
        for type_name, vertices in request.parse_json()["vertices"].items():
            for primary_id, json_attributes in vertices.items():
                attributes = {name: entry["value"] for name, entry in json_attributes.items()}
                self._get_graph(graph_name).upsert_vertex(type_name, primary_id, attributes)
                accepted_count += 1
        return make_success_response([{"accepted_vertices": accepted_count, "accepted_edges": 0}])

    def delete_vertices(self, request, graph_name, type_name, encoded_id):
        """Delete the vertex with the URL-encoded `encoded_id`, or all of `type_name` for None."""
        primary_ids = None if encoded_id is None else [unquote(encoded_id)]
        deleted_count = self._get_graph(graph_name).delete_vertices(type_name, primary_ids)
        return make_success_response({"v_type": type_name, "deleted_vertices": deleted_count})

    def _simulate_restart(self, request):
        """Return the error response to `request` during a restart, and otherwise None.

        Creating the first graph restarts REST++ and the graph engine. REST++ recovers first, and
        `echo` and `version` do not need the engine.
        """
        if self._remaining_rest_failure_count and request.path.startswith("/restpp/"):
            self._remaining_rest_failure_count -= 1
            return BAD_GATEWAY
        needs_engine = re.match(r"/restpp/(?!echo|version)", request.path)
        if self._remaining_engine_failure_count and needs_engine:
            self._remaining_engine_failure_count -= 1
            return ENGINE_DOWN
        return None

    def _get_graph(self, name) -> GsqlGraph:
        if name not in self.database.graphs:
            raise GraphNotFoundError(name)
        return self.database.graphs[name]


def _parse_fixed_point(number_text):
    """Parse the JSON number `number_text`, or raise `GsqlError` if it has an exponent.

    The language reference requires fixed-point notation, and no vendor example sends an exponent.
    """
    if "e" in number_text.lower():
        raise GsqlError(f"the parameter {number_text} has an exponent")
    return float(number_text)
