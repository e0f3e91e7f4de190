"""The static types of GSQL, and the checks and conversions between them."""

from typing import NamedTuple

from .errors import GsqlError, UnsupportedGsqlError


class GsqlType(NamedTuple):
    """A static type, such as `INT`, `VERTEX<User>` or `MapAccum<INT, SumAccum<INT>>`."""

    kind: str
    """The name before the angle brackets."""
    arguments: tuple = ()
    """What the angle brackets hold: types, or the name of a vertex or edge type."""
    field_names: tuple = ()
    """For a tuple type, the name of the field that each of `arguments` describes."""

    def __str__(self):
        if not self.arguments:
            return self.kind
        return f"{self.kind}<{', '.join(map(str, self.arguments))}>"


class CompiledExpression(NamedTuple):
    """The Python source of a GSQL expression, and the type that it evaluates to."""

    code: str
    type: GsqlType


INT = GsqlType("INT")
FLOAT = GsqlType("FLOAT")
DOUBLE = GsqlType("DOUBLE")
STRING = GsqlType("STRING")
BOOL = GsqlType("BOOL")
EDGE = GsqlType("EDGE")

NUMERIC_TYPES = (INT, FLOAT, DOUBLE)  # From the narrowest to the widest.
# The scalar types that can be declared, each with its default value. FLOAT is not one of them: it
# occurs only as the result of a built-in function.
SCALAR_DEFAULTS = {INT: 0, DOUBLE: 0.0, STRING: "", BOOL: False}
COLLECTION_KINDS = ("SET", "SetAccum", "ListAccum")


def make_vertex_datatype(type_name):
    """Return the type of one vertex of the vertex type `type_name`."""
    return GsqlType("VERTEX", (str(type_name),))


def make_vertex_set_datatype(type_name):
    """Return the type of a vertex set variable whose vertices have the type `type_name`."""
    return GsqlType("vertex set", (str(type_name),))


def parse_scalar_type(type_tree):
    """Return the scalar type that `type_tree` names, or raise `UnsupportedGsqlError`."""
    name, *type_arguments = type_tree.children
    datatype = GsqlType(name.upper())
    if type_arguments or datatype not in SCALAR_DEFAULTS:
        raise UnsupportedGsqlError(f"the type {name}")
    return datatype


def check_assignable(actual_type, expected_type):
    """Raise `GsqlError` if `actual_type` must be narrowed or cast to become `expected_type`."""
    is_widening = expected_type == DOUBLE and actual_type in NUMERIC_TYPES
    are_both_edges = actual_type.kind == expected_type.kind == "EDGE"
    if actual_type != expected_type and not is_widening and not are_both_edges:
        raise GsqlError(f"expected {expected_type}, found {actual_type}")


def convert_expression(expression, expected_type):
    """Return the Python source of `expression` as `expected_type`, or raise `GsqlError`."""
    check_assignable(expression.type, expected_type)
    if expression.type == INT and expected_type == DOUBLE:
        return f"float({expression.code})"
    return expression.code


def convert_json_value(value, expected_type, name):
    """Return the JSON scalar `value` as `expected_type`, or raise a `GsqlError` that has `name`."""
    # `isinstance` would accept a bool as an int.
    if expected_type == DOUBLE and type(value) is int:
        return float(value)
    if type(value) is not type(SCALAR_DEFAULTS[expected_type]):
        raise GsqlError(f"{name} must be {expected_type}, not {value!r}")
    return value
