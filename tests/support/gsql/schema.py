"""Schema change jobs, which add vertex and edge types, and the schema listing of `ls`."""

from .datatypes import STRING, parse_scalar_type
from .errors import GsqlError, UnsupportedGsqlError
from .reserved import validate_schema_identifier
from .store import EdgeType, VertexType
from .syntax import parse_options


class SchemaChangeJob:
    """The types that the ADD VERTEX and ADD UNDIRECTED EDGE statements of one job define."""

    def __init__(self, addition_trees):
        self.new_types = []
        for tree in addition_trees:
            parse_type = _parse_vertex_type if tree.data == "add_vertex" else _parse_edge_type
            self.new_types.append(parse_type(*tree.children))

    def run(self, store):
        """Add all of the types to `store`. If one is invalid, raise `GsqlError` and add none."""
        vertex_types = dict(store.vertex_types)
        edge_types = dict(store.edge_types)
        for new_type in self.new_types:
            if new_type.name in vertex_types | edge_types:
                raise GsqlError(f"the type name {new_type.name} is used by another object")
            if isinstance(new_type, VertexType):
                vertex_types[new_type.name] = new_type
            elif set(new_type.endpoint_type_names) <= vertex_types.keys():
                edge_types[new_type.name] = new_type
            else:
                raise GsqlError(f"{new_type.name} joins a vertex type that does not exist")
        store.vertex_types = vertex_types
        store.edge_types = edge_types


def describe_schema(store):
    """Yield the lines in which `ls` lists the vertex and edge types of `store`."""
    yield "Vertex Types:"
    for vertex_type in store.vertex_types.values():
        primary_id = f"PRIMARY_ID {vertex_type.id_attribute or 'id'} STRING"
        attributes = _format_attributes(vertex_type.attribute_types)
        yield f"  - VERTEX {vertex_type.name}({primary_id}{attributes})"
    yield "Edge Types:"
    for edge_type in store.edge_types.values():
        endpoints = "FROM {}, TO {}".format(*edge_type.endpoint_type_names)
        attributes = _format_attributes(edge_type.attribute_types)
        yield f"  - UNDIRECTED EDGE {edge_type.name}({endpoints}{attributes})"


def _format_attributes(attribute_types):
    return "".join(f", {name} {datatype}" for name, datatype in attribute_types.items())


def _parse_vertex_type(name, primary_id_tree, attributes_tree, options_tree):
    """Return the `VertexType` that an ADD VERTEX statement defines."""
    attribute_types = _parse_attributes([primary_id_tree, *attributes_tree.children])
    id_name = next(iter(attribute_types))
    if attribute_types.pop(id_name) != STRING:
        raise UnsupportedGsqlError("a primary id that is not a STRING")
    options = parse_options(options_tree, {"PRIMARY_ID_AS_ATTRIBUTE"})
    id_attribute = id_name if options.get("PRIMARY_ID_AS_ATTRIBUTE") == "true" else None
    return VertexType(validate_schema_identifier(name), attribute_types, id_attribute)


def _parse_edge_type(name, source_type_name, target_type_name, attributes_tree):
    """Return the `EdgeType` that an ADD UNDIRECTED EDGE statement defines."""
    return EdgeType(
        name=validate_schema_identifier(name),
        attribute_types=_parse_attributes(attributes_tree.children),
        endpoint_type_names=(str(source_type_name), str(target_type_name)),
    )


def _parse_attributes(attribute_trees):
    """Return the `GsqlType` of each of `attribute_trees` by name, in declaration order."""
    attribute_types = {}
    for attribute_tree in attribute_trees:
        name_token, type_tree = attribute_tree.children
        name = validate_schema_identifier(name_token)
        if name in attribute_types:
            raise GsqlError(f"the attribute {name} is declared twice")
        attribute_types[name] = parse_scalar_type(type_tree)
    return attribute_types
