"""Checks that each GSQL statement is legal in its clause, and compiles it to Python source."""

from contextlib import contextmanager

from . import accumulators
from .accumulators import is_global_accumulator
from .context import ACCUM, BODY, POST_ACCUM, TreeCompiler
from .datatypes import BOOL, COLLECTION_KINDS, INT, convert_expression
from .errors import GsqlError, UnsupportedGsqlError
from .expressions import MUTATING_METHODS, compile_copy
from .printing import emit_print
from .selection import emit_select

ACCUMULATOR_RULES = ("global_accumulator", "vertex_accumulator")


class StatementCompiler(TreeCompiler):
    """Emits the Python lines of a statement's parse tree, or raises `GsqlError`."""

    def __init__(self, context, expression_compiler, declaration_compiler):
        super().__init__(context)
        self.expression_compiler = expression_compiler
        self.declaration_compiler = declaration_compiler

    def compile_body(self, *statement_trees):
        """Compile a sequence of statements."""
        for statement_tree in statement_trees:
            self.compile_tree(statement_tree)

    compile_clause = compile_body

    def compile_declaration(self, *_):
        """Reject a declaration: `CompiledQuery` has consumed those that start the query."""
        raise UnsupportedGsqlError("a declaration that is out of order, or inside a block")

    compile_typedef = compile_declaration
    compile_heap_declaration = compile_declaration

    def compile_local_declaration(self, type_tree, name, initial_tree):
        """Compile `INT name = value` inside ACCUM or POST-ACCUM."""
        self.declaration_compiler.declare_variable(type_tree, name, initial_tree)

    def compile_select(self, target_tree, *select_children):
        """Compile `target = SELECT ...`."""
        self._assign_variable(target_tree, emit_select(self, *select_children))
        self._record_map_sizes()

    def compile_print(self, *item_trees):
        emit_print(self.expression_compiler, item_trees)

    def compile_assignment(self, target_tree, value_tree):
        """Compile `target = value`, for an accumulator, a vertex attribute or a variable."""
        value = self.expression_compiler.compile_tree(value_tree)
        if target_tree.data in ACCUMULATOR_RULES:
            self._assign_accumulator(target_tree, value)
        elif target_tree.data == "member":
            self._assign_attribute(*target_tree.children, value)
        else:
            self._assign_variable(target_tree, value)

    def compile_accumulation(self, target_tree, operand_tree):
        """Compile `accumulator += operand`."""
        if target_tree.data not in ACCUMULATOR_RULES:
            raise GsqlError("the left side of += must be an accumulator")
        context = self.context
        clause = context.clause
        operand = self.expression_compiler.compile_tree(operand_tree)
        name, storage = self.expression_compiler.resolve_accumulator(target_tree)
        reducer = accumulators.make_reducer(storage.type, operand.type)
        reducer_name = context.register_constant(reducer)

        # POST-ACCUM must not read a value that it has added to. An earlier read is safe only for a
        # vertex accumulator outside any loop: otherwise the read runs again after this update.
        is_read_again = is_global_accumulator(name) or clause.loop_depth > 0
        if clause.kind == POST_ACCUM and name in clause.read_accumulators and is_read_again:
            raise GsqlError(f"{name} is read in the POST-ACCUM that adds to it")
        clause.updated_accumulators.add(name)

        operand_code = compile_copy(operand)
        if clause.kind != ACCUM:
            context.emit_line(f"{storage.code} = {reducer_name}({storage.code}, {operand_code})")
            return

        # Every row of ACCUM reads the values from before the clause. So the operands are queued,
        # and the updates are applied after the last row.
        queue_name = context.make_unique_name("queue")
        update_code = f"{storage.code} = {reducer_name}({storage.code}, operand)"
        if is_global_accumulator(name):
            context.emit_line(f"{queue_name}.append({operand_code})")
            loop_variables = "operand"
        else:
            # `storage.code` is indexed by the alias's variable, so the loop rebinds that too.
            alias_code = self.expression_compiler.compile_tree(target_tree.children[0]).code
            context.emit_line(f"{queue_name}.append(({alias_code}, {operand_code}))")
            loop_variables = f"{alias_code}, operand"
        clause.deferred_updates[queue_name] = f"for {loop_variables} in {queue_name}: {update_code}"

    def compile_mutation(self, target_tree, method_name, arguments_tree):
        """Compile a call of `clear()`, `pop()` or `resize(capacity)` on an accumulator."""
        if target_tree.data not in ACCUMULATOR_RULES or method_name not in MUTATING_METHODS:
            raise UnsupportedGsqlError(f"the method {method_name} as a statement")
        storage = self._resolve_mutable_accumulator(target_tree, f"{method_name}()")
        clears_container = (
            method_name == "clear" and storage.type.kind in accumulators.CONTAINER_CLASSES
        )
        if storage.type.kind != "HeapAccum" and not clears_container:
            raise GsqlError(f"{storage.type} has no method {method_name}")
        argument_types = [INT] if method_name == "resize" else []
        argument_codes = self.expression_compiler.compile_call_arguments(
            arguments_tree, argument_types
        )
        python_method = MUTATING_METHODS[method_name]
        self.context.emit_line(f"{storage.code}.{python_method}({', '.join(argument_codes)})")

    def compile_if_statement(self, *children):
        """Compile IF. `children` are alternating conditions and blocks, then the ELSE block."""
        *branch_trees, else_tree = children
        keyword = "if"
        for condition_tree, block_tree in zip(branch_trees[::2], branch_trees[1::2], strict=True):
            condition_code = self.expression_compiler.compile_as_type(condition_tree, BOOL)
            with self.context.emit_block(f"{keyword} {condition_code}:"):
                self.compile_tree(block_tree)
            keyword = "elif"
        if else_tree:
            with self.context.emit_block("else:"):
                self.compile_tree(else_tree)

    def compile_while_loop(self, condition_tree, limit_tree, block_tree):
        """Compile `WHILE condition LIMIT limit DO block END`."""
        if limit_tree is None:
            raise UnsupportedGsqlError("WHILE without LIMIT")
        limit_code = self.expression_compiler.compile_as_type(limit_tree, INT)
        with self._emit_loop(f"for _ in range(check_limit({limit_code})):"):
            condition_code = self.expression_compiler.compile_as_type(condition_tree, BOOL)
            self.context.emit_line(f"if not {condition_code}: break")
            self.compile_tree(block_tree)

    def compile_foreach(self, names_tree, iterable_tree, block_tree):
        """Compile `FOREACH names IN iterable DO block END`."""
        iterable_code, variable_types = self._compile_iterable(iterable_tree)
        if len(names_tree.children) != len(variable_types):
            raise GsqlError("FOREACH takes (key, value) for a map, and one name otherwise")
        with self.context.open_scope():
            python_names = map(self.context.declare_symbol, names_tree.children, variable_types)
            with self._emit_loop(f"for {', '.join(python_names)} in {iterable_code}:"):
                self.compile_tree(block_tree)

    def compile_jump(self, keyword):
        """Compile BREAK or CONTINUE."""
        if self.context.clause.loop_depth == 0:
            raise GsqlError(f"{keyword} outside a loop")
        self.context.emit_line(keyword.lower())

    def _record_map_sizes(self):
        """Emit lines that update `peak_map_sizes` with the size of each global MapAccum."""
        peak_sizes_name = self.context.register_constant(self.context.peak_map_sizes)
        for name, storage in self.context.symbols.items():
            if is_global_accumulator(name) and storage.type.kind == "MapAccum":
                peak_code = f"{peak_sizes_name}[{name!r}]"
                self.context.emit_line(f"{peak_code} = max({peak_code}, len({storage.code}))")

    @contextmanager
    def _emit_loop(self, header):
        """Emit a block under `header` in which BREAK and CONTINUE are legal."""
        self.context.clause.loop_depth += 1
        with self.context.emit_block(header):
            yield
        self.context.clause.loop_depth -= 1

    def _compile_iterable(self, tree):
        """Return the Python source of a FOREACH's iterable, and the types of its loop variables."""
        if tree.data == "range":
            first_tree, last_tree = tree.children
            first_code = self.expression_compiler.compile_as_type(first_tree, INT)
            last_code = self.expression_compiler.compile_as_type(last_tree, INT)
            return f"range({first_code}, {last_code} + 1)", [INT]  # RANGE includes both bounds.
        iterable = self.expression_compiler.compile_tree(tree)
        if iterable.type.kind == "MapAccum":
            key_type, accumulator_type = iterable.type.arguments
            value_type = accumulator_type.arguments[0]
            return f"shuffle_items({iterable.code}.items(), rng)", [key_type, value_type]
        if iterable.type.kind == "SET" and iterable.type.arguments[0].kind == "VERTEX":
            raise UnsupportedGsqlError("FOREACH over a SET<VERTEX> parameter")
        if iterable.type.kind in COLLECTION_KINDS:
            return compile_copy(iterable), iterable.type.arguments
        raise UnsupportedGsqlError(f"FOREACH over {iterable.type.kind}")

    def _resolve_mutable_accumulator(self, target_tree, operation):
        """Return the storage of an accumulator that `operation`, such as `=`, modifies directly.

        Unlike `+=`, such an operation is legal only in the query body for a global accumulator,
        and only in POST-ACCUM for a vertex accumulator. Elsewhere this raises `GsqlError`.
        """
        name, storage = self.expression_compiler.resolve_accumulator(target_tree)
        clause = self.context.clause
        required_clause_kind = BODY if is_global_accumulator(name) else POST_ACCUM
        if clause.kind != required_clause_kind:
            raise GsqlError(f"{operation} on {name} is legal only in {required_clause_kind}")
        if clause.kind == POST_ACCUM and name in clause.updated_accumulators:
            raise GsqlError(f"{operation} on {name} follows += in the same POST-ACCUM")
        return storage

    def _assign_accumulator(self, target_tree, value):
        """Emit `accumulator = value`. A container is reset, and then `value` is added to it."""
        context = self.context
        storage = self._resolve_mutable_accumulator(target_tree, "=")
        if storage.type.kind in accumulators.SCALAR_KINDS:
            value_code = convert_expression(value, storage.type.arguments[0])
        elif storage.type.kind == "HeapAccum":
            raise UnsupportedGsqlError("= on a HeapAccum")
        else:
            reducer = accumulators.make_reducer(storage.type, value.type)
            reducer_name = context.register_constant(reducer)
            initialiser = accumulators.make_initialiser(storage.type)
            initialiser_name = context.register_constant(initialiser)
            value_code = f"{reducer_name}({initialiser_name}(), {compile_copy(value)})"
        context.emit_line(f"{storage.code} = {value_code}")

    def _assign_attribute(self, vertex_tree, name, value):
        """Emit `vertex.name = value`, which takes effect only when the query ends."""
        if self.context.clause.kind != POST_ACCUM:
            raise UnsupportedGsqlError("assigning an attribute outside POST-ACCUM")
        alias = self.expression_compiler.resolve_vertex_alias(vertex_tree)
        attribute_types = self.context.store.get_vertex_type(
            alias.type.arguments[0]
        ).attribute_types
        if name not in attribute_types:
            raise GsqlError(f"{alias.type} has no attribute {name} that can be assigned")
        value_code = convert_expression(value, attribute_types[name])
        self.context.emit_line(f"pending_writes[{alias.code}, {str(name)!r}] = {value_code}")

    def _assign_variable(self, target_tree, value):
        """Emit `variable = value`. The first assignment of a vertex set also declares it."""
        if target_tree.data != "name":
            raise GsqlError(f"the left side of = must be a variable, not a {target_tree.data}")
        context = self.context
        [name] = target_tree.children
        if value.type.kind == "vertex set" and name not in context.symbols:
            if context.clause.kind != BODY:
                raise GsqlError(f"a vertex set cannot be assigned in {context.clause.kind}")
            context.declare_symbol(name, value.type, is_assignable=True)
        variable = context.resolve_symbol(name)
        if variable.code not in context.clause.assignable_variables:
            raise GsqlError(f"{name} cannot be assigned in {context.clause.kind}")
        context.emit_line(f"{variable.code} = {convert_expression(value, variable.type)}")
