"""Converts the run-time values of a query to the JSON forms that a server prints."""

import math

from .datatypes import DOUBLE, FLOAT
from .errors import GsqlError
from .runtime import OrderedVertexSet, check_initialised, shuffle_items

SIGNIFICANT_DIGITS = {FLOAT: 7, DOUBLE: 16}


class ResultSerializer:
    """Serializes values from the graph in `store`. `rng` shuffles the unordered collections."""

    def __init__(self, store, rng):
        self.store = store
        self.rng = rng

    def serialize_vertex_set(self, vertices, projection):
        """Return an object for each of `vertices`, whose attributes are `projection(vertex)`."""
        if not isinstance(vertices, OrderedVertexSet):
            vertices = shuffle_items(vertices, self.rng)
        serialized_vertices = []
        for vertex in vertices:
            type_name, primary_id = self.store.vertex_keys[vertex]
            serialized_vertices.append(
                {"v_id": primary_id, "v_type": type_name, "attributes": projection(vertex)}
            )
        return serialized_vertices

    def serialize_vertex_attributes(self, vertex):
        """Return the stored attributes of the vertex with the index `vertex`."""
        return _serialize_attributes(self.store.vertex_attributes[vertex])

    def serialize_value(self, value, datatype):
        """Return the JSON form of `value`, whose `GsqlType` is `datatype`."""
        type_arguments = datatype.arguments
        match datatype.kind:
            case "FLOAT" | "DOUBLE":
                return _serialize_float(value, datatype)
            case "VERTEX":
                _, primary_id = self.store.vertex_keys[check_initialised(value)]
                return primary_id
            case "EDGE":
                return self._serialize_edge(value)
            case "TUPLE":
                field_values = map(self.serialize_value, value, type_arguments)
                return dict(zip(datatype.field_names, field_values, strict=True))
            case "SumAccum" | "MinAccum" | "MaxAccum" | "OrAccum":
                return self.serialize_value(check_initialised(value), type_arguments[0])
            case "SET" | "SetAccum":
                elements = shuffle_items(value, self.rng)
                return [self.serialize_value(element, type_arguments[0]) for element in elements]
            case "ListAccum" | "HeapAccum":
                return [self.serialize_value(element, type_arguments[0]) for element in value]
            case "MapAccum":
                key_type, value_type = type_arguments
                return {
                    str(self.serialize_value(key, key_type)): self.serialize_value(item, value_type)
                    for key, item in shuffle_items(value.items(), self.rng)
                }
        return value

    def _serialize_edge(self, edge):
        source, target = edge.endpoints
        source_type_name, source_id = self.store.vertex_keys[source]
        target_type_name, target_id = self.store.vertex_keys[target]
        return {
            "e_type": edge.type_name,
            "from_id": source_id,
            "from_type": source_type_name,
            "to_id": target_id,
            "to_type": target_type_name,
            "directed": False,
            "attributes": _serialize_attributes(edge.attributes),
        }


def _serialize_attributes(attributes):
    return {
        name: _serialize_float(value, DOUBLE) if isinstance(value, float) else value
        for name, value in attributes.items()
    }


def _serialize_float(value, datatype):
    """Round `value` to the digits printed for `datatype`. Raises `GsqlError` if not finite."""
    if not math.isfinite(value):
        raise GsqlError(f"{value} has no JSON form")
    rounded_value = float(f"{value:.{SIGNIFICANT_DIGITS[datatype]}g}")
    # The largest DOUBLE, which is a MinAccum's initial value, would round up to infinity.
    return rounded_value if math.isfinite(rounded_value) else value
