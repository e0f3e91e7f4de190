"""Compiles a GSQL query once to a Python function, and runs it on JSON arguments."""

import math
from collections import defaultdict
from urllib.parse import unquote

from . import runtime
from .accumulators import HeapAccumulator
from .context import CompilerContext
from .datatypes import SCALAR_DEFAULTS, STRING, convert_json_value
from .declarations import DeclarationCompiler
from .errors import GsqlError, UnsupportedGsqlError
from .expressions import ExpressionCompiler
from .reserved import validate_query_identifier
from .serialization import ResultSerializer
from .statements import StatementCompiler
from .store import GraphStore

# The compiler modules refer to these globals and parameters by name in the source that they emit.
RUNTIME_GLOBALS = vars(runtime) | {
    "HeapAccumulator": HeapAccumulator,
    "defaultdict": defaultdict,
    "math": math,
}
FUNCTION_HEADER = "def run(arguments, vertex_attributes, pending_writes, results, serializer, rng):"

# A query starts with its tuple types, and then declares its variables and accumulators.
DECLARATION_RULE_ORDER = (("typedef",), ("declaration", "heap_declaration"))


class CompiledQuery:
    """A query on the graph in `store`. The constructor raises `GsqlError` if it is invalid."""

    def __init__(self, store: GraphStore, name, parameters_tree, body_tree, distributed):
        self.store = store
        # The subset excludes every form that distributed mode lacks, so both modes run the same.
        self.distributed = distributed
        self.name = validate_query_identifier(name)
        self.parameter_types = {}
        self.optional_parameters = set()

        context = CompilerContext(store)
        self.peak_map_sizes = context.peak_map_sizes
        self._function = self._compile_function(context, parameters_tree, body_tree)

    def run(self, json_arguments, rng):
        """Run the query, and return a dict for each PRINT that it executed.

        `json_arguments` holds the parameters' values by name, as a request's body does. `rng`
        determines the orders that GSQL leaves undefined. Raises `GsqlError` for an invalid
        argument or an undefined result, and then leaves the graph unchanged.
        """
        arguments = self._convert_arguments(json_arguments)
        self.peak_map_sizes.clear()
        vertex_attributes = self.store.vertex_attributes
        pending_writes = {}
        results = []
        serializer = ResultSerializer(self.store, rng)
        try:
            self._function(arguments, vertex_attributes, pending_writes, results, serializer, rng)
        except ZeroDivisionError:
            raise GsqlError(f"division by zero in {self.name}") from None
        except NameError as error:
            raise GsqlError(f"a vertex set was read before it was assigned: {error}") from error
        except (OverflowError, ValueError) as error:
            raise GsqlError(f"{error} in {self.name}") from error
        # Assignments to attributes take effect only when the query ends.
        for (vertex, attribute_name), value in pending_writes.items():
            vertex_attributes[vertex][attribute_name] = value
        return results

    def _compile_function(self, context, parameters_tree, body_tree):
        """Return the query as a Python function with the signature of `FUNCTION_HEADER`."""
        expression_compiler = ExpressionCompiler(context)
        declaration_compiler = DeclarationCompiler(context, expression_compiler)
        statement_compiler = StatementCompiler(context, expression_compiler, declaration_compiler)

        for parameter_tree in parameters_tree.children:
            self._compile_parameter(declaration_compiler, *parameter_tree.children)
        remaining_trees = list(body_tree.children)
        for rules in DECLARATION_RULE_ORDER:
            while remaining_trees and remaining_trees[0].data in rules:
                declaration_compiler.compile_tree(remaining_trees.pop(0))
        statement_compiler.compile_body(*remaining_trees)
        context.emit_line("return")  # An empty query needs a function body too.

        source = "\n".join([FUNCTION_HEADER, *context.source_lines])
        namespace = RUNTIME_GLOBALS | context.constants
        exec(compile(source, f"<query {self.name}>", "exec"), namespace)
        return namespace["run"]

    def _compile_parameter(self, declaration_compiler, type_tree, name_token, default_tree):
        """Record one parameter, and emit the line that reads it from `arguments`."""
        context = declaration_compiler.context
        name = str(name_token)
        datatype = declaration_compiler.resolve_type(type_tree)
        # A parameter is a scalar, a vertex, or a set of strings or vertices.
        element_type = datatype.arguments[0] if datatype.kind == "SET" else datatype
        is_string_or_vertex = element_type == STRING or element_type.kind == "VERTEX"
        if datatype not in SCALAR_DEFAULTS and not is_string_or_vertex:
            raise UnsupportedGsqlError(f"a parameter of type {datatype}")
        default_code = "None"
        if default_tree:
            default_code = declaration_compiler.compile_literal(default_tree, datatype)
            self.optional_parameters.add(name)
        python_name = context.declare_symbol(name, datatype)
        context.emit_line(f"{python_name} = arguments.get({name!r}, {default_code})")
        self.parameter_types[name] = datatype

    def _convert_arguments(self, json_arguments):
        """Check the names in `json_arguments`, and return their run-time values by name."""
        if unknown_names := json_arguments.keys() - self.parameter_types.keys():
            raise GsqlError(f"{self.name} has no parameter {min(unknown_names)}")
        required_names = self.parameter_types.keys() - self.optional_parameters
        if missing_names := required_names - json_arguments.keys():
            raise GsqlError(f"the parameter {min(missing_names)} has no value")
        return {
            name: self._convert_argument(value, self.parameter_types[name], name)
            for name, value in json_arguments.items()
        }

    def _convert_argument(self, value, datatype, name):
        """Convert the JSON `value` of the parameter `name` to a run-time value of `datatype`."""
        if datatype.kind == "SET":
            if not isinstance(value, list):
                raise GsqlError(f"{name} must be a list, not {value!r}")
            [element_type] = datatype.arguments
            convert = self._find_vertex if element_type.kind == "VERTEX" else self._convert_argument
            elements = (convert(item, element_type, name) for item in value)
            # An unknown vertex is dropped from a set, but is an error as a VERTEX parameter.
            return dict.fromkeys(element for element in elements if element is not None)
        if datatype.kind == "VERTEX":
            vertex = self._find_vertex(value, datatype, name)
            if vertex is None:
                raise GsqlError(f"Failed to convert user vertex id for parameter {name}")
            return vertex
        value = convert_json_value(value, datatype, name)
        # The server URL-decodes the strings of a JSON body.
        return unquote(value) if datatype == STRING else value

    def _find_vertex(self, value, datatype, name):
        """Return the index of the vertex `value`, a JSON `{"id": ...}`, or None if unknown."""
        if not isinstance(value, dict) or "id" not in value:
            raise GsqlError(f"{name} takes a vertex as an object with an id, not {value!r}")
        primary_id = self._convert_argument(value["id"], STRING, name)
        return self.store.get_vertex_type(*datatype.arguments).find_vertex(primary_id)
