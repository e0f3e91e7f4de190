"""Type-checks GSQL expressions, and compiles them to Python source."""

from . import accumulators
from .context import ALIAS_PREFIX, BODY, POST_ACCUM, TreeCompiler
from .datatypes import (
    BOOL,
    COLLECTION_KINDS,
    DOUBLE,
    FLOAT,
    INT,
    NUMERIC_TYPES,
    STRING,
    CompiledExpression,
    GsqlType,
    convert_expression,
    make_vertex_set_datatype,
)
from .errors import GsqlError, UnsupportedGsqlError
from .runtime import check_int64
from .syntax import parse_string_literal

# For each function, its argument count and its result type.
MATH_FUNCTIONS = {"sqrt": (1, FLOAT), "pow": (2, FLOAT), "log": (1, DOUBLE)}
# For each method, the kinds of type that have it.
MEMBERSHIP_METHODS = {"contains": COLLECTION_KINDS, "containsKey": ("MapAccum",)}
# For each GSQL method or operator, the Python method or `runtime` function that implements it.
MUTATING_METHODS = {"clear": "clear", "pop": "pop_top", "resize": "set_capacity"}
INTEGER_DIVISION_FUNCTIONS = {"/": "compute_quotient", "%": "compute_remainder"}
SET_FUNCTIONS = {
    "UNION": "compute_union",
    "INTERSECT": "compute_intersection",
    "MINUS": "compute_difference",
}
SIZED_KINDS = (*COLLECTION_KINDS, "MapAccum", "HeapAccum", "vertex set")


class ExpressionCompiler(TreeCompiler):
    """Compiles an expression's parse tree to a `CompiledExpression`, or raises `GsqlError`."""

    def compile_as_type(self, tree, expected_type):
        """Return the Python source of the expression `tree`, converted to `expected_type`."""
        return convert_expression(self.compile_tree(tree), expected_type)

    def compile_call_arguments(self, arguments_tree, expected_types):
        """Return the Python source of each argument of a call, converted to `expected_types`."""
        argument_trees = arguments_tree.children
        if len(argument_trees) != len(expected_types):
            raise GsqlError(
                f"expected {len(expected_types)} arguments, found {len(argument_trees)}"
            )
        return list(map(self.compile_as_type, argument_trees, expected_types))

    def resolve_accumulator(self, tree):
        """Return the name and the assignable storage expression of `@@x` or `s.@x`."""
        if tree.data == "global_accumulator":
            [name] = tree.children
            return name, self.context.resolve_symbol(name)
        vertex_tree, name = tree.children
        return name, self._resolve_vertex_storage(vertex_tree, name)

    def resolve_vertex_alias(self, tree):
        """Compile `tree` as a vertex alias: no other vertex exposes attributes or accumulators."""
        vertex = self.compile_tree(tree)
        if vertex.type.kind != "VERTEX":
            raise GsqlError(f"expected a vertex alias, found {vertex.type}")
        if not vertex.code.startswith(ALIAS_PREFIX):
            raise UnsupportedGsqlError(
                "the attributes or accumulators of a vertex that is not an alias"
            )
        return vertex

    # The remaining public methods each compile one grammar rule.

    def compile_integer(self, token):
        return CompiledExpression(str(check_int64(int(token))), INT)

    def compile_decimal(self, token):
        return CompiledExpression(repr(float(token)), DOUBLE)

    def compile_string(self, token):
        return CompiledExpression(repr(parse_string_literal(token)), STRING)

    def compile_boolean(self, token):
        return CompiledExpression(token.capitalize(), BOOL)

    def compile_name(self, name):
        if name.upper().startswith("GSQL_"):
            raise UnsupportedGsqlError("built-in constants")
        return self.context.resolve_symbol(name)

    def compile_global_accumulator(self, name):
        """Compile a read of `@@name`."""
        return self._read_accumulator(name, self.context.resolve_symbol(name))

    def compile_vertex_accumulator(self, vertex_tree, name):
        """Compile a read of `vertex.@name`."""
        return self._read_accumulator(name, self._resolve_vertex_storage(vertex_tree, name))

    def compile_member(self, receiver_tree, name):
        """Compile `receiver.name`: a field of a tuple, or an attribute of a vertex or edge."""
        receiver = self.compile_tree(receiver_tree)
        if name in receiver.type.field_names:
            field_index = receiver.type.field_names.index(name)
            field_type = receiver.type.arguments[field_index]
            return CompiledExpression(f"{receiver.code}[{field_index}]", field_type)
        if name == "type":
            raise UnsupportedGsqlError("the built-in attribute type")

        store = self.context.store
        attributes_code = None
        attribute_types = {}
        if receiver.type.kind == "VERTEX":
            vertex_type = store.get_vertex_type(receiver.type.arguments[0])
            attributes_code = f"vertex_attributes[{self.resolve_vertex_alias(receiver_tree).code}]"
            attribute_types = {vertex_type.id_attribute: STRING, **vertex_type.attribute_types}
        elif receiver.type.kind == "EDGE" and receiver.type.arguments:
            attributes_code = f"{receiver.code}.attributes"
            attribute_types = store.get_edge_type(receiver.type.arguments[0]).attribute_types
        if name not in attribute_types:
            raise GsqlError(f"{receiver.type} has no attribute {name}")
        return CompiledExpression(f"{attributes_code}[{str(name)!r}]", attribute_types[name])

    def compile_method_call(self, receiver_tree, name, arguments_tree):
        """Compile `receiver.name(arguments)`, for a method that does not modify its receiver."""
        receiver = self.compile_tree(receiver_tree)
        kind = receiver.type.kind
        type_arguments = receiver.type.arguments
        if name == "size" and kind in SIZED_KINDS:
            self.compile_call_arguments(arguments_tree, [])
            return CompiledExpression(f"len({receiver.code})", INT)
        if name == "top" and kind == "HeapAccum":
            self.compile_call_arguments(arguments_tree, [])
            return CompiledExpression(f"{receiver.code}.get_top()", type_arguments[0])
        if kind in MEMBERSHIP_METHODS.get(name, ()):
            [element_code] = self.compile_call_arguments(arguments_tree, [type_arguments[0]])
            return CompiledExpression(f"({element_code} in {receiver.code})", BOOL)
        if name == "get" and kind == "MapAccum":
            key_type, value_type = type_arguments
            [key_code] = self.compile_call_arguments(arguments_tree, [key_type])
            storage = CompiledExpression(f"get_map_value({receiver.code}, {key_code})", value_type)
            return accumulators.compile_read(storage)
        if name in MUTATING_METHODS:
            raise UnsupportedGsqlError(f"{name}() inside an expression")
        raise UnsupportedGsqlError(f"the method {name} of {kind}")

    def compile_function_call(self, name, arguments_tree):
        """Compile `name(arguments)`: a tuple constructor, `abs`, or one of `MATH_FUNCTIONS`."""
        if name in self.context.tuple_types:
            tuple_type = self.context.tuple_types[name]
            field_codes = self.compile_call_arguments(arguments_tree, tuple_type.arguments)
            return CompiledExpression(f"({', '.join(field_codes)},)", tuple_type)
        if name == "abs" and len(arguments_tree.children) == 1:
            operand = self._compile_numeric_operand(arguments_tree.children[0])
            return CompiledExpression(f"abs({operand.code})", operand.type)
        if name not in MATH_FUNCTIONS:
            raise UnsupportedGsqlError(f"the function {name}")
        argument_count, result_type = MATH_FUNCTIONS[name]
        argument_codes = self.compile_call_arguments(arguments_tree, [DOUBLE] * argument_count)
        return _limit_precision(f"math.{name}({', '.join(argument_codes)})", result_type)

    def compile_pair(self, key_tree, value_tree):
        """Compile `(key -> value)`, the operand of `+=` on a MapAccum."""
        key = self.compile_tree(key_tree)
        value = self.compile_tree(value_tree)
        pair_type = GsqlType("pair", (key.type, value.type))
        return CompiledExpression(f"({key.code}, {compile_copy(value)})", pair_type)

    def compile_unary_minus(self, operand_tree):
        operand = self._compile_numeric_operand(operand_tree)
        return CompiledExpression(f"(-{operand.code})", operand.type)

    def compile_arithmetic(self, left_tree, operator_tree, right_tree):
        """Compile `+`, `-`, `*`, `/` or `%`. The result has the wider of the operands' types."""
        [operator] = operator_tree.children
        left = self.compile_tree(left_tree)
        right = self.compile_tree(right_tree)
        if operator == "+" and left.type == right.type == STRING:
            return CompiledExpression(f"({left.code} + {right.code})", STRING)
        if left.type.kind in SIZED_KINDS:
            raise UnsupportedGsqlError("arithmetic on collections")
        allowed_types = (INT,) if operator == "%" else NUMERIC_TYPES
        if left.type not in allowed_types or right.type not in allowed_types:
            raise GsqlError(f"cannot compute {left.type} {operator} {right.type}")
        result_type = max(left.type, right.type, key=NUMERIC_TYPES.index)
        if result_type == INT and operator in INTEGER_DIVISION_FUNCTIONS:
            function_name = INTEGER_DIVISION_FUNCTIONS[operator]
            return CompiledExpression(f"{function_name}({left.code}, {right.code})", INT)
        return _limit_precision(f"{left.code} {operator} {right.code}", result_type)

    def compile_comparison(self, left_tree, operator_tree, right_tree):
        """Compile a comparison. Booleans and vertices allow only `==` and `!=`."""
        [operator] = operator_tree.children
        left = self.compile_tree(left_tree)
        right = self.compile_tree(right_tree)
        operand_types = {left.type, right.type}
        is_orderable = operand_types <= set(NUMERIC_TYPES) or operand_types == {STRING}
        is_equatable = left.type == right.type and left.type.kind in ("BOOL", "VERTEX")
        if not is_orderable and not (is_equatable and operator in ("==", "!=")):
            raise GsqlError(f"cannot compare {left.type} {operator} {right.type}")
        return CompiledExpression(f"({left.code} {operator} {right.code})", BOOL)

    def compile_logical_operation(self, left_tree, operator, right_tree):
        """Compile AND or OR."""
        left_code = self.compile_as_type(left_tree, BOOL)
        right_code = self.compile_as_type(right_tree, BOOL)
        return CompiledExpression(f"({left_code} {operator.lower()} {right_code})", BOOL)

    def compile_logical_not(self, operand_tree):
        return CompiledExpression(f"(not {self.compile_as_type(operand_tree, BOOL)})", BOOL)

    def compile_all_vertices(self, type_name):
        """Compile `{type_name.*}`."""
        self._check_in_query_body()
        vertex_type = self.context.store.get_vertex_type(type_name)
        code = f"{self.context.register_constant(vertex_type)}.list_vertices()"
        return CompiledExpression(code, make_vertex_set_datatype(type_name))

    def compile_seed_set(self, name):
        """Compile `{name}`: the vertex set of one vertex, or of a SET or SetAccum of vertices."""
        self._check_in_query_body()
        if name.upper() in ("ANY", "_"):
            raise UnsupportedGsqlError("vertices of several types")
        code, datatype = self.context.resolve_symbol(name)
        if datatype.kind == "VERTEX":
            return CompiledExpression(f"[{code}]", make_vertex_set_datatype(*datatype.arguments))
        if datatype.kind in ("SET", "SetAccum") and datatype.arguments[0].kind == "VERTEX":
            [type_name] = datatype.arguments[0].arguments
            return CompiledExpression(f"list({code})", make_vertex_set_datatype(type_name))
        raise UnsupportedGsqlError(f"a vertex set made from {datatype.kind}")

    def compile_set_operation(self, left_tree, operator, right_tree):
        """Compile UNION, INTERSECT or MINUS of two vertex sets of the same type."""
        self._check_in_query_body()
        left = self.compile_tree(left_tree)
        if left.type.kind != "vertex set":
            raise UnsupportedGsqlError(f"{operator.upper()} of anything but vertex sets")
        right_code = self.compile_as_type(right_tree, left.type)
        function_name = SET_FUNCTIONS[operator.upper()]
        return CompiledExpression(f"{function_name}({left.code}, {right_code})", left.type)

    def _resolve_vertex_storage(self, vertex_tree, name):
        """Return the storage expression of the accumulator `name` for one vertex alias."""
        storage = self.context.resolve_symbol(name)
        vertex = self.resolve_vertex_alias(vertex_tree)
        return CompiledExpression(f"{storage.code}[{vertex.code}]", storage.type)

    def _read_accumulator(self, name, storage):
        """Record that the current clause reads the accumulator `name`, and compile the read."""
        clause = self.context.clause
        if clause.kind == POST_ACCUM and name in clause.updated_accumulators:
            raise GsqlError(f"{name} is read in the POST-ACCUM that adds to it")
        clause.read_accumulators.add(name)
        return accumulators.compile_read(storage)

    def _compile_numeric_operand(self, tree):
        operand = self.compile_tree(tree)
        if operand.type not in NUMERIC_TYPES:
            raise GsqlError(f"expected a number, found {operand.type}")
        return operand

    def _check_in_query_body(self):
        if self.context.clause.kind != BODY:
            raise UnsupportedGsqlError("set expressions inside a SELECT")


def compile_copy(expression):
    """Return Python source that copies `expression` if it is a list or set.

    Later updates to the original do not affect the copy. The copy of a set is a shuffled list.
    """
    if expression.type.kind == "ListAccum":
        return f"list({expression.code})"
    if expression.type.kind in COLLECTION_KINDS:
        return f"shuffle_items({expression.code}, rng)"
    return expression.code


def _limit_precision(code, datatype):
    """Return `code` as an expression with the range of an INT or the precision of a FLOAT."""
    # A DOUBLE is a Python float already, so it only gets parentheses.
    function_name = {INT: "check_int64", FLOAT: "round_to_float32", DOUBLE: ""}[datatype]
    return CompiledExpression(f"{function_name}({code})", datatype)
