"""Compiles a PRINT statement to a line that appends one JSON object to the query's `results`.

The generated code calls `serializer`, a `ResultSerializer`.
"""

from .accumulators import is_vertex_accumulator
from .context import ALIAS_PREFIX, CONDITION
from .datatypes import CompiledExpression, make_vertex_datatype
from .errors import GsqlError, UnsupportedGsqlError
from .reserved import validate_query_identifier


def emit_print(expression_compiler, item_trees):
    """Emit `PRINT item, ...`, where each of `item_trees` gives one key of the printed object."""
    entries = []
    for item_tree in item_trees:
        compile_item = _compile_projection if item_tree.data == "projection" else _compile_labelled
        entries.append(compile_item(expression_compiler, *item_tree.children))
    expression_compiler.context.emit_line(f"results.append({_compile_dict(entries)})")


def _compile_dict(entries):
    """Return the source of a dict from `entries`, which are pairs of (label, Python source)."""
    labels = [label for label, _ in entries]
    if len(set(labels)) < len(labels):
        raise GsqlError(f"a PRINT has a duplicate label among {labels}")
    return "{" + ", ".join(f"{label!r}: {code}" for label, code in entries) + "}"


def _compile_labelled(expression_compiler, value_tree, label):
    """Compile `value AS label`, and return the label and the source of the value's JSON form."""
    context = expression_compiler.context
    if label is None:
        raise UnsupportedGsqlError("PRINT without AS")
    value = expression_compiler.compile_tree(value_tree)
    if value.type.kind == "pair":
        raise GsqlError("a (key -> value) pair cannot be printed")
    if value.type.kind != "vertex set":
        return validate_query_identifier(label), _compile_serialization(context, *value)

    # Without a projection, a vertex prints its attributes and then every vertex accumulator.
    entry_codes = ["**serializer.serialize_vertex_attributes(vertex)"]
    for name, storage in context.symbols.items():
        if is_vertex_accumulator(name):
            value_code = _compile_serialization(context, f"{storage.code}[vertex]", storage.type)
            entry_codes.append(f"{name!r}: {value_code}")
    projection_code = f"lambda vertex: {{{', '.join(entry_codes)}}}"
    code = f"serializer.serialize_vertex_set({value.code}, {projection_code})"
    return validate_query_identifier(label), code


def _compile_projection(expression_compiler, set_name, *children):
    """Compile `set_name[column, ...] AS label`, and return the label and the JSON form's source."""
    context = expression_compiler.context
    *column_trees, label = children
    vertex_set = context.resolve_symbol(set_name)
    if vertex_set.type.kind != "vertex set":
        raise GsqlError(f"expected a vertex set, found {vertex_set.type}")
    # Inside the brackets, the set's name is an alias for each of its vertices.
    alias_type = make_vertex_datatype(*vertex_set.type.arguments)
    alias = CompiledExpression(f"{ALIAS_PREFIX}{set_name}", alias_type)
    with context.open_clause(CONDITION, {set_name: alias}):
        entries = [_compile_labelled(expression_compiler, *tree.children) for tree in column_trees]
    projection_code = f"lambda {alias.code}: {_compile_dict(entries)}"
    code = f"serializer.serialize_vertex_set({vertex_set.code}, {projection_code})"
    return validate_query_identifier(label or set_name), code


def _compile_serialization(context, value_code, datatype):
    """Return the source that converts `value_code`, of `datatype`, to its JSON form."""
    return f"serializer.serialize_value({value_code}, {context.register_constant(datatype)})"
