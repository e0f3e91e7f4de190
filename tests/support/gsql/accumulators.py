"""GSQL's accumulators: the initial value of each type, and what `+=` does to it."""

import sys
from bisect import insort
from functools import cmp_to_key
from operator import add, or_

from .datatypes import (
    BOOL,
    COLLECTION_KINDS,
    DOUBLE,
    INT,
    SCALAR_DEFAULTS,
    STRING,
    CompiledExpression,
    check_assignable,
)
from .errors import GsqlError
from .runtime import INT64_MAX, INT64_MIN, check_int64, check_limit

SCALAR_KINDS = ("SumAccum", "MinAccum", "MaxAccum", "OrAccum")
# A SetAccum is stored as the keys of a dict, whose order does not depend on Python's hash seed.
CONTAINER_CLASSES = {"SetAccum": dict, "ListAccum": list, "MapAccum": dict}
MIN_MAX_INITIAL_VALUES = {
    "MinAccum": {INT: INT64_MAX, DOUBLE: sys.float_info.max},
    "MaxAccum": {INT: INT64_MIN, DOUBLE: -sys.float_info.max},
}


def is_global_accumulator(name):
    """Return True if `name` has the form `@@x`."""
    return name.startswith("@@")


def is_vertex_accumulator(name):
    """Return True if `name` has the form `@x`."""
    return name.startswith("@") and not is_global_accumulator(name)


def is_valid_element_type(kind, element_type):
    """Return True if an accumulator of `kind` can hold `element_type` (for a map, as its key)."""
    is_number_or_string = element_type in (INT, DOUBLE, STRING)
    is_tuple = element_type.kind == "TUPLE"
    match kind:
        case "SumAccum":
            return is_number_or_string
        case "MinAccum" | "MaxAccum":
            if is_tuple:
                return all(field_type in SCALAR_DEFAULTS for field_type in element_type.arguments)
            return is_number_or_string
        case "OrAccum":
            return element_type == BOOL
        case "HeapAccum":
            return is_tuple
    return element_type in SCALAR_DEFAULTS or element_type.kind in ("TUPLE", "VERTEX", "EDGE")


def make_initialiser(accumulator_type):
    """Return a function of no arguments that creates the initial value of `accumulator_type`.

    That value is None for a MinAccum or MaxAccum of strings or tuples.
    """
    if accumulator_type.kind in CONTAINER_CLASSES:
        return CONTAINER_CLASSES[accumulator_type.kind]
    initial_values = MIN_MAX_INITIAL_VALUES.get(accumulator_type.kind, SCALAR_DEFAULTS)
    initial_value = initial_values.get(accumulator_type.arguments[0])
    return lambda: initial_value


def compile_read(storage):
    """Return the expression that reads the accumulator whose storage expression is `storage`.

    A scalar accumulator evaluates to its element type. Any other keeps its own type.
    """
    if storage.type.kind not in SCALAR_KINDS:
        return storage
    may_be_uninitialised = make_initialiser(storage.type)() is None
    code = f"check_initialised({storage.code})" if may_be_uninitialised else storage.code
    return CompiledExpression(code, storage.type.arguments[0])


def make_reducer(accumulator_type, operand_type):
    """Return the function `(state, operand) -> new state` that implements `+=`.

    Raises `GsqlError` if `operand_type` cannot be added to `accumulator_type`.
    """
    if accumulator_type.kind == "MapAccum":
        return _make_map_reducer(accumulator_type, operand_type)
    if accumulator_type.kind in CONTAINER_CLASSES and operand_type.kind in COLLECTION_KINDS:
        return _make_collection_reducer(make_reducer(accumulator_type, operand_type.arguments[0]))

    element_type = accumulator_type.arguments[0]
    check_assignable(operand_type, element_type)
    reducer = {
        "SumAccum": _add_integers if element_type == INT else add,
        "MinAccum": _select_minimum,
        "MaxAccum": _select_maximum,
        "OrAccum": or_,
        "SetAccum": _add_to_set,
        "ListAccum": _append_to_list,
        "HeapAccum": HeapAccumulator.push_tuple,
    }[accumulator_type.kind]
    if operand_type == INT and element_type == DOUBLE:
        return lambda state, operand: reducer(state, float(operand))
    return reducer


def _make_map_reducer(map_type, operand_type):
    """Return the reducer that adds a `(key -> value)` pair to the accumulator under its key."""
    if operand_type.kind != "pair":
        raise GsqlError(f"a MapAccum takes (key -> value), not {operand_type}")
    key_type, value_type = map_type.arguments
    operand_key_type, operand_value_type = operand_type.arguments
    check_assignable(operand_key_type, key_type)
    initialiser = make_initialiser(value_type)
    value_reducer = make_reducer(value_type, operand_value_type)

    def add_pair(mapping, pair):
        key, value = pair
        state = mapping[key] if key in mapping else initialiser()
        mapping[key] = value_reducer(state, value)
        return mapping

    return add_pair


def _make_collection_reducer(element_reducer):
    """Return the reducer that applies `element_reducer` to each element of a collection."""

    def add_elements(state, elements):
        for element in list(elements):  # A copy, because `elements` may be `state` itself.
            state = element_reducer(state, element)
        return state

    return add_elements


def _add_integers(total, value):
    return check_int64(total + value)


def _select_minimum(minimum, value):
    return value if minimum is None or value < minimum else minimum


def _select_maximum(maximum, value):
    return value if maximum is None or value > maximum else maximum


def _add_to_set(members, value):
    members[value] = None
    return members


def _append_to_list(values, value):
    values.append(value)
    return values


class HeapAccumulator(list):
    """A HeapAccum: a sorted list that keeps its first `capacity` tuples.

    `sort_keys` are pairs of (field index, is descending). Ties stay in insertion order, which is
    shuffled. `default_tuple` is the top of an empty heap.
    """

    def __init__(self, capacity, sort_keys, default_tuple):
        def compare_tuples(left, right):
            for field_index, is_descending in sort_keys:
                if left[field_index] != right[field_index]:
                    is_left_smaller = left[field_index] < right[field_index]
                    return 1 if is_left_smaller == is_descending else -1
            return 0

        self.capacity = check_limit(capacity)
        self.sort_key = cmp_to_key(compare_tuples)
        self.default_tuple = default_tuple

    def push_tuple(self, value):
        """Insert `value` in sort order, truncate the heap to its capacity, and return the heap."""
        insort(self, value, key=self.sort_key)
        del self[self.capacity :]
        return self

    def get_top(self):
        """Return the first tuple, or `default_tuple` if the heap is empty."""
        return self[0] if self else self.default_tuple

    def pop_top(self):
        """Remove and return the first tuple. Raises `GsqlError` if the heap is empty."""
        if not self:
            raise GsqlError("pop() was called on an empty HeapAccum")
        return self.pop(0)

    def set_capacity(self, capacity):
        """Change the capacity, and discard the tuples beyond it."""
        self.capacity = check_limit(capacity)
        del self[capacity:]
