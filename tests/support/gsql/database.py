"""GSQL's top-level commands, such as CREATE GRAPH, and the text that a server responds with."""

import re

from .errors import GsqlError, UnsupportedGsqlError
from .graph import GsqlGraph
from .loading import LoadingJob
from .query import CompiledQuery
from .reserved import validate_schema_identifier
from .schema import SchemaChangeJob, describe_schema
from .syntax import parse_definition, split_commands


class VerbatimGsqlError(GsqlError):
    """An error whose message is the server's exact text, and so is reported with no prefix."""


class GsqlDatabase:
    """The graphs of one server. `seed` determines every order that GSQL leaves undefined."""

    def __init__(self, seed=0):
        self.seed = seed
        self.graphs = {}

    def execute(self, text):
        """Run the commands in `text` up to the first that fails, and return their output.

        As on a server, an error is reported in the output, and is not raised.
        """
        session = CommandSession(self)
        outputs = []
        try:
            for command in split_commands(text):
                outputs.append(session.execute_command(command))
        except VerbatimGsqlError as error:
            outputs.append(str(error))
        except GsqlError as error:
            outputs.append(f"Semantic Check Fails: {error}")
        return "".join(f"{output}\n" for output in outputs)


class CommandSession:
    """The commands of one request, which starts with no graph in use.

    Each command's handler returns the text that a server prints when the command succeeds.
    """

    def __init__(self, database):
        self.database = database
        self.graph_name = None

    @property
    def graph(self) -> GsqlGraph:
        """The graph that USE GRAPH selected."""
        if self.graph_name is None:
            raise GsqlError("no graph is in use: run USE GRAPH first")
        return self._get_graph(self.graph_name)

    def execute_command(self, command):
        """Run one `command` and return its output. Raises `GsqlError` if it fails."""
        # A space matches any whitespace, and the groups are the handler's arguments.
        handlers = {
            r"USE GRAPH (\w+)": self.use_graph,
            r"CREATE GRAPH (\w+)\s*\(\s*\)": self.create_graph,
            r"DROP GRAPH (\w+)": self.drop_graph,
            r"LS": self.list_catalogue,
            r"(CREATE SCHEMA_CHANGE JOB .*)": self.create_schema_job,
            r"RUN SCHEMA_CHANGE JOB (\w+)": self.run_schema_job,
            r"(CREATE LOADING JOB .*)": self.create_loading_job,
            r"DROP JOB (\w+|\*)": self.drop_jobs,
            r"(CREATE (OR REPLACE )?(?:\w+ )?QUERY (\w+).*)": self.create_query,
            r"DROP QUERY (\w+|\*)": self.drop_queries,
        }
        for pattern, handler in handlers.items():
            match = re.fullmatch(pattern.replace(" ", r"\s+"), command, re.IGNORECASE | re.DOTALL)
            if match:
                return handler(*match.groups())
        raise UnsupportedGsqlError(f"the command '{command.splitlines()[0]}'")

    def use_graph(self, name):
        self.graph_name = self._get_graph(name).name
        return f"Using graph '{name}'"

    def create_graph(self, name):
        if name in self.database.graphs:
            raise GsqlError(f"the graph name {name} is used by another object")
        self.database.graphs[name] = GsqlGraph(validate_schema_identifier(name), self.database.seed)
        return f"The graph {name} is created."

    def drop_graph(self, name):
        graph = self._get_graph(name)
        if graph.queries or graph.jobs:
            raise GsqlError(f"queries or jobs still depend on the graph {name}")
        del self.database.graphs[name]
        return f"The graph {name} is dropped."

    def list_catalogue(self):
        """List the types, jobs and queries of the graph in use. With none in use, list graphs."""
        if self.graph_name is None:
            lines = ["---- Global vertices, edges, and all graphs", "Graphs:"]
            lines += [f"  - Graph {name}()" for name in self.database.graphs]
            return "\n".join(lines)
        graph = self.graph
        lines = [f"---- Graph {graph.name}", *describe_schema(graph.store), "Jobs:"]
        lines += [f"  - {name}" for name in graph.jobs]
        lines.append("Queries:")
        for name in graph.queries:
            suffix = " (installed v2)" if graph.is_installed(name) else ""
            lines.append(f"  - {name}(){suffix}")
        return "\n".join(lines)

    def create_schema_job(self, text):
        name, addition_trees = self._parse_job(text, "schema_job")
        self.graph.jobs[name] = SchemaChangeJob(addition_trees)
        return f"Successfully created schema change jobs: [{name}]."

    def run_schema_job(self, name):
        job = self.graph.jobs.get(name)
        if not isinstance(job, SchemaChangeJob):
            raise GsqlError(f"the schema change job {name} does not exist")
        job.run(self.graph.store)
        return "Local schema change succeeded."

    def create_loading_job(self, text):
        name, body_trees = self._parse_job(text, "loading_job")
        self.graph.jobs[name] = LoadingJob(self.graph.store, *body_trees)
        return f"Successfully created loading jobs: [{name}]."

    def drop_jobs(self, name):
        name_list = ", ".join(_drop_entries(self.graph.jobs, name))
        return f"Successfully dropped jobs on the graph '{self.graph_name}': [{name_list}]."

    def create_query(self, text, or_replace, name):
        """Compile the query `name` from `text`. `or_replace` is None without OR REPLACE.

        A replaced query must be installed again. If `text` does not compile, the previous query
        is unchanged.
        """
        graph = self.graph
        if name in graph.queries and not or_replace:
            raise GsqlError(f"the query name {name} is used by another object")
        try:
            query_tree = parse_definition(text, "query")
            distributed, _, parameters, graph_name, body = query_tree.children
            self._check_graph_in_use(graph_name)
            query = CompiledQuery(graph.store, name, parameters, body, bool(distributed))
        except GsqlError as error:
            raise VerbatimGsqlError(
                f"Error in query {name}: {error}\n"
                f"Saved as draft query with type/semantic error: [{name}]."
            ) from error
        graph.queries[name] = query
        graph.uninstall_query(name)
        return f"Successfully created queries: [{name}]."

    def drop_queries(self, name):
        dropped_names = _drop_entries(self.graph.queries, name)
        for dropped_name in dropped_names:
            self.graph.uninstall_query(dropped_name)
        name_list = ", ".join(dropped_names)
        return f"Successfully dropped queries on the graph '{self.graph_name}': [{name_list}]."

    def _get_graph(self, name) -> GsqlGraph:
        if name not in self.database.graphs:
            raise VerbatimGsqlError(f"Graph '{name}' does not exist.")
        return self.database.graphs[name]

    def _check_graph_in_use(self, name):
        if name != self.graph.name:
            raise GsqlError(f"the graph in use is {self.graph.name}, not {name}")

    def _parse_job(self, text, start_rule):
        """Parse the new job in `text`, and return its name and the parse trees of its body."""
        name, graph_name, *body_trees = parse_definition(text, start_rule).children
        self._check_graph_in_use(graph_name)
        if name in self.graph.jobs:
            raise GsqlError(f"the job name {name} is used by another object")
        return validate_schema_identifier(name), body_trees


def _drop_entries(catalogue, name):
    """Delete `name` from the dict `catalogue`, or all entries for `*`. Return the deleted names."""
    if name != "*" and name not in catalogue:
        raise GsqlError(f"{name} does not exist")
    dropped_names = list(catalogue) if name == "*" else [name]
    for dropped_name in dropped_names:
        del catalogue[dropped_name]
    return dropped_names
