"""One graph's catalogue of jobs and queries, and the operations behind its REST endpoints."""

import random

from .datatypes import convert_json_value
from .errors import GsqlError
from .loading import LoadingJob
from .store import GraphStore


class GsqlGraph:
    """A named graph. `seed` determines every order that GSQL leaves undefined in its queries."""

    def __init__(self, name, seed):
        self.name = name
        self.store = GraphStore()
        self.jobs = {}
        self.queries = {}
        """Each `CompiledQuery` that has been created, by name."""
        self.installed_queries = {}
        """The entries of `queries` that have been installed, and so can be run."""
        self._seed = seed

    @property
    def vertex_types(self):
        """The names of the vertex types."""
        return list(self.store.vertex_types)

    def install_queries(self, query_names):
        """Install all of `query_names`. If one does not exist, raise and install none."""
        for name in query_names:
            if name not in self.queries:
                raise GsqlError(f"the query {name} does not exist")
        self.installed_queries |= {name: self.queries[name] for name in query_names}

    def uninstall_query(self, query_name):
        """Uninstall `query_name`, if it is installed."""
        self.installed_queries.pop(query_name, None)

    def is_installed(self, query_name):
        return query_name in self.installed_queries

    def run_query(self, query_name, arguments):
        """Run an installed query on the JSON object `arguments`, and return a dict per PRINT."""
        if not self.is_installed(query_name):
            raise GsqlError(f"the query {query_name} is not installed")
        return self.installed_queries[query_name].run(arguments or {}, random.Random(self._seed))

    def run_loading_job(self, job_name, file_tag, text, separator, line_terminator):
        """Load `text` as the file `file_tag` of the job `job_name`.

        Returns the parsing statistics, or None if the job does not load `file_tag`.
        """
        job = self.jobs.get(job_name)
        if not isinstance(job, LoadingJob):
            raise GsqlError(f"the loading job {job_name} does not exist")
        return job.run(file_tag, text, separator, line_terminator)

    def upsert_vertex(self, type_name, primary_id, attributes):
        """Create or update a vertex, after type-checking the JSON values in `attributes`."""
        vertex_type = self.store.get_vertex_type(type_name)
        if unknown_names := attributes.keys() - vertex_type.attribute_types.keys():
            raise GsqlError(f"{type_name} has no attribute {min(unknown_names)}")
        converted_attributes = {
            name: convert_json_value(value, vertex_type.attribute_types[name], name)
            for name, value in attributes.items()
        }
        self.store.upsert_vertex(vertex_type, primary_id, converted_attributes)

    def delete_vertices(self, type_name, primary_ids=None):
        """Delete the vertices `primary_ids` (by default, all of `type_name`) and their edges.

        Returns the number of vertices deleted. Unknown ids are ignored.
        """
        vertex_type = self.store.get_vertex_type(type_name)
        ids_to_delete = set(vertex_type.primary_ids)
        if primary_ids is not None:
            ids_to_delete &= set(primary_ids)
        for primary_id in ids_to_delete:
            self.store.delete_vertex(vertex_type, primary_id)
        return len(ids_to_delete)

    def count_vertices(self, type_name):
        """Return the number of vertices of the type `type_name`."""
        return len(self.store.get_vertex_type(type_name).primary_ids)
