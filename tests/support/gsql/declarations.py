"""Compiles the declarations of a query: tuple types, variables and accumulators."""

from . import accumulators
from .context import TreeCompiler
from .datatypes import (
    BOOL,
    EDGE,
    INT,
    SCALAR_DEFAULTS,
    GsqlType,
    check_assignable,
    make_vertex_datatype,
    parse_scalar_type,
)
from .errors import GsqlError, UnsupportedGsqlError
from .reserved import validate_query_identifier
from .syntax import is_descending

ACCUMULATOR_KINDS = (*accumulators.SCALAR_KINDS, *accumulators.CONTAINER_CLASSES, "HeapAccum")
MAP_VALUE_KINDS = ("SumAccum", "MinAccum", "MaxAccum")
LITERAL_RULES = ("integer", "decimal", "string", "boolean")


class DeclarationCompiler(TreeCompiler):
    """Adds each declared name to the symbol table, and emits the line that initialises it."""

    def __init__(self, context, expression_compiler):
        super().__init__(context)
        self.expression_compiler = expression_compiler

    def resolve_type(self, type_tree):
        """Return the `GsqlType` that `type_tree` names, or raise `GsqlError`."""
        name, *argument_trees = type_tree.children
        if name in self.context.tuple_types and not argument_trees:
            return self.context.tuple_types[name]
        if name in ACCUMULATOR_KINDS:
            return _make_accumulator_type(str(name), tuple(map(self.resolve_type, argument_trees)))
        match name.upper(), argument_trees:
            case "VERTEX", [argument_tree]:
                vertex_type = self.context.store.get_vertex_type(argument_tree.children[0])
                return make_vertex_datatype(vertex_type.name)
            case "VERTEX", []:
                raise UnsupportedGsqlError("vertices of several types")
            case "EDGE", []:
                return EDGE
            case "SET", [argument_tree]:
                return GsqlType("SET", (self.resolve_type(argument_tree),))
        return parse_scalar_type(type_tree)

    def compile_literal(self, tree, expected_type):
        """Return the Python source of the literal `tree`, which may have a minus sign."""
        unsigned_tree = tree.children[0] if tree.data == "unary_minus" else tree
        if unsigned_tree.data not in LITERAL_RULES:
            raise UnsupportedGsqlError("an initial value that is not a constant")
        return self.expression_compiler.compile_as_type(tree, expected_type)

    def compile_typedef(self, *children):
        """Compile `TYPEDEF TUPLE<INT a, INT b> Name`."""
        *field_trees, name = children
        field_types = tuple(self.resolve_type(tree.children[0]) for tree in field_trees)
        field_names = tuple(validate_query_identifier(tree.children[1]) for tree in field_trees)
        for field_type in field_types:
            if field_type not in SCALAR_DEFAULTS and field_type.kind != "VERTEX":
                raise GsqlError(f"a tuple holds only scalars and vertices, not {field_type}")
        if name in self.context.tuple_types or len(set(field_names)) < len(field_names):
            raise GsqlError(f"{name} or one of its fields is already declared")
        tuple_type = GsqlType("TUPLE", field_types, field_names)
        self.context.tuple_types[validate_query_identifier(name)] = tuple_type

    def compile_declaration(self, type_tree, *declarator_trees):
        """Compile `INT a = 1, b` or `SumAccum<INT> @a, @@b = 1`."""
        datatype = self.resolve_type(type_tree)
        if datatype.kind == "HeapAccum":
            raise GsqlError("a HeapAccum needs a capacity and sort keys")
        for declarator_tree in declarator_trees:
            name, initial_tree = declarator_tree.children
            if datatype.kind not in ACCUMULATOR_KINDS:
                self.declare_variable(type_tree, name, initial_tree)
                continue
            if initial_tree is None:
                initialiser = accumulators.make_initialiser(datatype)
                initial_code = f"{self.context.register_constant(initialiser)}()"
            elif datatype.kind in accumulators.SCALAR_KINDS:
                initial_code = self.compile_literal(initial_tree, datatype.arguments[0])
            else:
                raise UnsupportedGsqlError("an initial value for a collection")
            self._declare_accumulator(name, datatype, initial_code)

    def compile_heap_declaration(self, type_tree, capacity, keys_tree, *declarator_trees):
        """Compile `HeapAccum<Name>(capacity, a DESC, b) @@heap`."""
        datatype = self.resolve_type(type_tree)
        if datatype.kind != "HeapAccum":
            raise GsqlError(f"{datatype} takes no capacity")
        [tuple_type] = datatype.arguments
        sort_keys = []
        for key_tree in keys_tree.children:
            field_name, direction = key_tree.children
            if field_name not in tuple_type.field_names:
                raise GsqlError(f"the heap's tuple has no field {field_name}")
            sort_keys.append((tuple_type.field_names.index(field_name), is_descending(direction)))
        default_tuple = tuple(map(SCALAR_DEFAULTS.get, tuple_type.arguments))
        capacity_code = self._compile_capacity(capacity)
        initial_code = f"HeapAccumulator({capacity_code}, {sort_keys}, {default_tuple})"
        for declarator_tree in declarator_trees:
            name, initial_tree = declarator_tree.children
            if initial_tree:
                raise UnsupportedGsqlError("an initial value for a collection")
            self._declare_accumulator(name, datatype, initial_code)

    def declare_variable(self, type_tree, name, initial_tree):
        """Declare the scalar `name`. If `initial_tree` is None, it starts at its type's default."""
        datatype = self.resolve_type(type_tree)
        if name.startswith("@"):
            raise GsqlError(f"{name} needs an accumulator type")
        if datatype not in SCALAR_DEFAULTS:
            raise UnsupportedGsqlError(f"a variable of type {datatype.kind}")
        if initial_tree:
            initial_code = self.expression_compiler.compile_as_type(initial_tree, datatype)
        else:
            initial_code = repr(SCALAR_DEFAULTS[datatype])
        python_name = self.context.declare_symbol(name, datatype, is_assignable=True)
        self.context.emit_line(f"{python_name} = {initial_code}")

    def _compile_capacity(self, token):
        """Return the Python source of a heap's capacity: an integer, or the name of an INT."""
        if token.isdigit():
            return str(int(token))
        variable = self.context.resolve_symbol(token)
        check_assignable(variable.type, INT)
        return variable.code

    def _declare_accumulator(self, name, datatype, initial_code):
        """Emit the storage of the accumulator `name`: one value, or one for each vertex index."""
        if not name.startswith("@"):
            raise GsqlError(f"the accumulator {name} must start with @ or @@")
        if accumulators.is_global_accumulator(name):
            storage_code = initial_code
        elif datatype.kind in accumulators.SCALAR_KINDS:
            storage_code = f"[{initial_code}] * len(vertex_attributes)"
        else:
            # A container is mutable, so each vertex needs its own.
            storage_code = f"defaultdict(lambda: {initial_code})"
        self.context.emit_line(f"{self.context.declare_symbol(name, datatype)} = {storage_code}")


def _make_accumulator_type(kind, type_arguments):
    """Return the type `kind<type_arguments>`, or raise `GsqlError` if the subset lacks it."""
    if kind == "OrAccum" and not type_arguments:
        type_arguments = (BOOL,)
    expected_count = 2 if kind == "MapAccum" else 1
    if len(type_arguments) != expected_count:
        raise GsqlError(f"{kind} takes {expected_count} type arguments, not {len(type_arguments)}")
    if not accumulators.is_valid_element_type(kind, type_arguments[0]):
        raise UnsupportedGsqlError(f"{kind} of {type_arguments[0].kind}")
    if kind == "MapAccum" and type_arguments[1].kind not in MAP_VALUE_KINDS:
        raise UnsupportedGsqlError(f"{type_arguments[1].kind} as the value of a map")
    return GsqlType(kind, type_arguments)
