"""The schema and data of one graph, in memory. A query refers to a vertex by an integer index."""

from collections import defaultdict
from dataclasses import dataclass, field

from .datatypes import SCALAR_DEFAULTS
from .errors import GsqlError


@dataclass
class VertexType:
    """The definition of a vertex type, and the vertices that have it."""

    name: str
    attribute_types: dict
    """The `GsqlType` of each attribute by name, without the primary id."""
    id_attribute: str | None
    """The attribute through which queries read the primary id, or None if they cannot."""
    vertex_indices: dict = field(default_factory=dict)
    """The index of each vertex, by primary id."""

    @property
    def primary_ids(self):
        return self.vertex_indices.keys()

    def list_vertices(self):
        """Return the indices of all vertices of this type."""
        return list(self.vertex_indices.values())

    def find_vertex(self, primary_id):
        """Return the index of the vertex with `primary_id`, or None if there is none."""
        return self.vertex_indices.get(primary_id)


@dataclass
class EdgeType:
    """The definition of an undirected edge type, and the edges that have it."""

    name: str
    attribute_types: dict
    endpoint_type_names: tuple
    adjacency: dict = field(default_factory=lambda: defaultdict(dict))
    """`adjacency[vertex][neighbour]` is a `StoredEdge`. Both directions share one object."""


@dataclass(eq=False, slots=True)
class StoredEdge:
    """An edge between the two vertex indices in `endpoints`. It is hashed by identity."""

    type_name: str
    endpoints: tuple
    attributes: dict


class GraphStore:
    """The vertex and edge types of one graph, and the attributes of its vertices."""

    def __init__(self):
        self.vertex_types = {}
        self.edge_types = {}
        # Both lists are indexed by vertex. The index of a deleted vertex is never reused.
        self.vertex_keys = []  # Pairs of (vertex type name, primary id).
        self.vertex_attributes = []

    def get_vertex_type(self, name) -> VertexType:
        """Return the vertex type called `name`, or raise `GsqlError`."""
        if name not in self.vertex_types:
            raise GsqlError(f"the vertex type {name} does not exist")
        return self.vertex_types[name]

    def get_edge_type(self, name) -> EdgeType:
        """Return the edge type called `name`, or raise `GsqlError`."""
        if name not in self.edge_types:
            raise GsqlError(f"the edge type {name} does not exist")
        return self.edge_types[name]

    def upsert_vertex(self, vertex_type: VertexType, primary_id, attributes):
        """Create the vertex `primary_id` if it is new, set `attributes`, and return its index."""
        if primary_id not in vertex_type.vertex_indices:
            initial_attributes = _make_default_attributes(vertex_type)
            if vertex_type.id_attribute:
                initial_attributes[vertex_type.id_attribute] = primary_id
            vertex_type.vertex_indices[primary_id] = len(self.vertex_keys)
            self.vertex_keys.append((vertex_type.name, primary_id))
            self.vertex_attributes.append(initial_attributes)
        vertex = vertex_type.vertex_indices[primary_id]
        self.vertex_attributes[vertex].update(attributes)
        return vertex

    def upsert_edge(self, edge_type: EdgeType, source, target, attributes):
        """Create the edge between vertices `source` and `target` if new, and set `attributes`."""
        adjacency = edge_type.adjacency
        if target not in adjacency[source]:
            edge = StoredEdge(edge_type.name, (source, target), _make_default_attributes(edge_type))
            adjacency[source][target] = edge
            adjacency[target][source] = edge
        adjacency[source][target].attributes.update(attributes)

    def delete_vertex(self, vertex_type: VertexType, primary_id):
        """Delete the vertex `primary_id` and its edges."""
        vertex = vertex_type.vertex_indices.pop(primary_id)
        for edge_type in self.edge_types.values():
            incident_edges = edge_type.adjacency.pop(vertex, {})
            # A self-loop has no second entry to delete.
            for neighbour in incident_edges.keys() - {vertex}:
                del edge_type.adjacency[neighbour][vertex]


def _make_default_attributes(element_type):
    """Return the default value of each attribute of the vertex or edge type `element_type`."""
    attribute_types = element_type.attribute_types
    return {name: SCALAR_DEFAULTS[datatype] for name, datatype in attribute_types.items()}
