"""Compiles a SELECT statement.

The generated code builds `rows`, with one tuple for each match of FROM that passes WHERE, and
`selected`, the distinct vertices of the selected alias. ACCUM then runs once for each row.
POST-ACCUM, HAVING, ORDER BY and LIMIT apply to `selected`, in that order.
"""

from .context import ACCUM, CONDITION, POST_ACCUM, CompilerContext
from .datatypes import (
    BOOL,
    INT,
    SCALAR_DEFAULTS,
    CompiledExpression,
    GsqlType,
    make_vertex_datatype,
    make_vertex_set_datatype,
)
from .errors import GsqlError, UnsupportedGsqlError
from .syntax import is_descending


def emit_select(
    statement_compiler,
    selected_name,
    source_set_name,
    source_name,
    hop_tree,
    where_tree,
    accum_tree,
    post_accum_tree,
    having_tree,
    order_tree,
    limit_tree,
):
    """Emit `SELECT selected_name FROM source_set_name:source_name ...`.

    The tree of an omitted clause is None. Returns the expression of the resulting vertex set.
    """
    context = statement_compiler.context
    expression_compiler = statement_compiler.expression_compiler
    aliases, loops_code = _compile_from_clause(context, source_set_name, source_name, hop_tree)
    if selected_name not in aliases or aliases[selected_name].type.kind != "VERTEX":
        raise GsqlError(f"{selected_name} is not a vertex alias of this SELECT")
    selected_alias = aliases[selected_name]
    vertex_code = selected_alias.code
    aliases_after_accum = {selected_name: selected_alias}

    if accum_tree:
        row_code = ", ".join(alias.code for alias in aliases.values())
        selected_column = list(aliases).index(selected_name)
    else:
        # Only ACCUM reads the other aliases, so a row needs just the selected vertex.
        row_code = vertex_code
        selected_column = 0
    filter_code = _compile_filter(expression_compiler, where_tree, aliases)
    context.emit_line(f"rows = shuffle_items([({row_code},) {loops_code}{filter_code}], rng)")
    context.emit_line(f"selected = select_distinct(rows, {selected_column})")

    if accum_tree:
        _emit_accum(statement_compiler, accum_tree, aliases, row_code)
    if post_accum_tree:
        _check_post_accum_aliases(post_accum_tree, aliases.keys() - {selected_name})
        with (
            context.open_clause(POST_ACCUM, aliases_after_accum),
            context.emit_block(f"for {vertex_code} in selected:"),
        ):
            statement_compiler.compile_tree(post_accum_tree)
    if having_tree:
        filter_code = _compile_filter(expression_compiler, having_tree, aliases_after_accum)
        context.emit_line(f"selected = [{vertex_code} for {vertex_code} in selected{filter_code}]")
    if order_tree:
        with context.open_clause(CONDITION, aliases_after_accum):
            key_codes = [
                _compile_sort_key(expression_compiler, vertex_code, *key_tree.children)
                for key_tree in order_tree.children
            ]
        context.emit_line(f"selected = sort_by_keys(selected, [{', '.join(key_codes)}])")
    if limit_tree:
        limit_code = expression_compiler.compile_as_type(limit_tree, INT)
        context.emit_line(f"selected = selected[:check_limit({limit_code})]")

    result_code = "OrderedVertexSet(selected)" if order_tree else "selected"
    return CompiledExpression(result_code, make_vertex_set_datatype(*selected_alias.type.arguments))


def _compile_from_clause(context: CompilerContext, source_set_name, source_name, hop_tree):
    """Return the aliases of a FROM clause by name, and the `for` clauses that bind them."""
    if source_set_name in context.store.vertex_types:
        raise UnsupportedGsqlError("a vertex type as the source of a SELECT")
    source_set = context.resolve_symbol(source_set_name)
    if source_set.type.kind != "vertex set":
        raise UnsupportedGsqlError(f"{source_set.type.kind} as the source of a SELECT")
    [source_type_name] = source_set.type.arguments
    source = context.create_alias(source_name, make_vertex_datatype(source_type_name))
    aliases = {source_name: source}
    source_loop_code = f"for {source.code} in {source_set.code}"
    if hop_tree is None:
        return aliases, source_loop_code

    # The hop is `-(edge_type_name:edge_name)- target_type_name:target_name`.
    edge_type_name, edge_name, target_type_name, target_name = hop_tree.children
    if any(name == "_" or name in context.symbols for name in (edge_type_name, target_type_name)):
        raise UnsupportedGsqlError("a hop whose types are not literal names")
    edge_type = context.store.get_edge_type(edge_type_name)
    if sorted(edge_type.endpoint_type_names) != sorted([source_type_name, target_type_name]):
        raise GsqlError(f"{edge_type_name} does not join {source_type_name} and {target_type_name}")
    if source_name == target_name or edge_name in (source_name, target_name):
        raise GsqlError("the source, edge and target of a hop must have distinct aliases")
    target = context.create_alias(target_name, make_vertex_datatype(target_type_name))
    aliases[target_name] = target
    neighbours_code = f"{context.register_constant(edge_type.adjacency)}[{source.code}]"
    if edge_name is None:
        return aliases, f"{source_loop_code} for {target.code} in {neighbours_code}"
    edge = context.create_alias(edge_name, GsqlType("EDGE", (edge_type.name,)))
    aliases[edge_name] = edge
    edge_loop_code = f"for {target.code}, {edge.code} in {neighbours_code}.items()"
    return aliases, f"{source_loop_code} {edge_loop_code}"


def _compile_filter(expression_compiler, condition_tree, aliases):
    """Return the ` if ...` of a comprehension for WHERE or HAVING, or "" if there is none."""
    if condition_tree is None:
        return ""
    with expression_compiler.context.open_clause(CONDITION, aliases):
        return f" if {expression_compiler.compile_as_type(condition_tree, BOOL)}"


def _emit_accum(statement_compiler, accum_tree, aliases, row_code):
    """Emit the ACCUM loop over `rows`, and then the lines that apply its deferred updates."""
    context = statement_compiler.context
    # The queues must be created before the loop, but are known only once it is compiled. So emit
    # an empty line now, and complete it afterwards.
    placeholder_index = len(context.source_lines)
    context.emit_line("")
    with (
        context.open_clause(ACCUM, aliases) as clause,
        context.emit_block(f"for {row_code}, in rows:"),
    ):
        statement_compiler.compile_tree(accum_tree)
    queue_definitions = [f"{queue_name} = []" for queue_name in clause.deferred_updates]
    context.source_lines[placeholder_index] += "; ".join(queue_definitions)
    for line in clause.deferred_updates.values():
        context.emit_line(line)


def _check_post_accum_aliases(post_accum_tree, unselected_names):
    """Raise `UnsupportedGsqlError` if POST-ACCUM uses an alias in `unselected_names`."""
    for name_tree in post_accum_tree.find_data("name"):
        if name_tree.children[0] in unselected_names:
            raise UnsupportedGsqlError(
                "a POST-ACCUM that names an alias other than the selected one"
            )


def _compile_sort_key(expression_compiler, vertex_code, key_tree, direction):
    """Return the source of one (key function, is descending) pair for `sort_by_keys`."""
    key = expression_compiler.compile_tree(key_tree)
    if key.type not in SCALAR_DEFAULTS:
        raise GsqlError(f"cannot order by {key.type}")
    return f"(lambda {vertex_code}: {key.code}, {is_descending(direction)})"
