"""The state of the query compiler: its symbol table, current clause and generated source."""

from collections import ChainMap, Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count

from .datatypes import CompiledExpression
from .errors import GsqlError
from .reserved import validate_query_identifier
from .store import GraphStore

# The kinds of clause, spelled as error messages show them.
BODY = "the query body"
ACCUM = "ACCUM"
POST_ACCUM = "POST-ACCUM"
CONDITION = "a condition"  # WHERE, HAVING, ORDER BY and the columns of a PRINT.

ALIAS_PREFIX = "alias_"  # Starts the name of each Python variable that holds an alias.
INDENT = "    "


@dataclass
class ClauseState:
    """What the compiler tracks for the query body, or for one clause of a SELECT."""

    kind: str
    loop_depth: int = 0
    assignable_variables: set = field(default_factory=set)
    """The Python names of the variables that this clause declares. It can assign no others."""
    read_accumulators: set = field(default_factory=set)
    """The GSQL names of the accumulators that this clause has read so far."""
    updated_accumulators: set = field(default_factory=set)
    """The GSQL names of the accumulators that this clause has applied `+=` to so far."""
    deferred_updates: dict = field(default_factory=dict)
    """For each queue of an ACCUM clause, its Python name and the line that applies its updates."""


class CompilerContext:
    """The state that the compilers of declarations, statements and expressions share."""

    def __init__(self, store: GraphStore):
        self.store = store
        self.symbols = ChainMap()
        """The `CompiledExpression` of each GSQL name in scope, with the innermost scope first."""
        self.tuple_types = {}
        self.clause = ClauseState(BODY)
        self.source_lines = []
        """The body of the generated Python function."""
        self.constants = {}
        """The Python objects that the generated function refers to, by global name."""
        self.peak_map_sizes = Counter()
        """The largest size of each global MapAccum after a SELECT, in the latest run."""
        self._indent_level = 1
        self._name_counter = count()

    def emit_line(self, line):
        """Append `line` to the generated source, at the current indentation."""
        self.source_lines.append(INDENT * self._indent_level + line)

    @contextmanager
    def emit_block(self, header):
        """Emit `header`, such as `if x:`, and indent what follows, in a scope of its own."""
        self.emit_line(header)
        self._indent_level += 1
        initial_line_count = len(self.source_lines)
        with self.open_scope():
            yield
        if len(self.source_lines) == initial_line_count:
            self.emit_line("pass")
        self._indent_level -= 1

    def make_unique_name(self, prefix):
        """Return a Python identifier that starts with `prefix` and is not yet in use."""
        return f"{prefix}_{next(self._name_counter)}"

    def register_constant(self, value):
        """Return a global name by which the generated code can refer to the object `value`."""
        python_name = self.make_unique_name("constant")
        self.constants[python_name] = value
        return python_name

    def declare_symbol(self, name, datatype, is_assignable=False):
        """Add the GSQL name `name` to the symbol table, and return its Python variable's name."""
        identifier = self._validate_new_name(name).lstrip("@")
        python_name = self.make_unique_name(f"declared_{identifier}")
        # A vertex set outlives the block that first assigns it, so it has the outermost scope.
        scope = self.symbols.maps[-1 if datatype.kind == "vertex set" else 0]
        scope[str(name)] = CompiledExpression(python_name, datatype)
        if is_assignable:
            self.clause.assignable_variables.add(python_name)
        return python_name

    def create_alias(self, name, datatype):
        """Return the expression of a SELECT's vertex or edge alias `name`, for `open_clause`."""
        return CompiledExpression(ALIAS_PREFIX + self._validate_new_name(name), datatype)

    def resolve_symbol(self, name):
        """Return the expression that `name` refers to, or raise `GsqlError`."""
        if name not in self.symbols:
            raise GsqlError(f"{name} is not declared in this scope")
        return self.symbols[name]

    @contextmanager
    def open_scope(self, symbols=None):
        """Enter a nested scope that initially holds `symbols`."""
        self.symbols = self.symbols.new_child(symbols)
        yield
        self.symbols = self.symbols.parents

    @contextmanager
    def open_clause(self, kind, aliases):
        """Enter a clause of `kind` that can use only `aliases`, and yield its `ClauseState`."""
        outer_clause = self.clause
        self.clause = ClauseState(kind)
        with self.open_scope(dict(aliases)):
            yield self.clause
        self.clause = outer_clause

    def _validate_new_name(self, name):
        """Return `name` as a string, or raise `GsqlError` if it is declared or reserved."""
        if name in self.symbols or name in self.tuple_types:
            raise GsqlError(f"{name} is already declared")
        return validate_query_identifier(name)


class TreeCompiler:
    """A visitor of parse trees that has a method `compile_RULE` for each rule that it handles.

    The rules are those of `grammar.lark`, and the method's arguments are the tree's children. An
    optional part that the text omits is None.
    """

    def __init__(self, context: CompilerContext):
        self.context = context

    def compile_tree(self, tree):
        """Call the method for the rule of `tree`, and return its result."""
        return getattr(self, f"compile_{tree.data}")(*tree.children)
