"""The run-time library of compiled queries.

The generated Python source refers to these functions by name, so a rename must also change the
strings in the compiler modules. A vertex set is a list of distinct vertex indices.
"""

import struct
from operator import itemgetter

from .errors import GsqlError

INT64_MIN = -(2**63)
INT64_MAX = 2**63 - 1

MAX_UNIFORM_SHUFFLE_LENGTH = 16
MIN_SHUFFLE_STRIDE = 2
MAX_SHUFFLE_STRIDE = 5


class OrderedVertexSet(list):
    """A vertex set that ORDER BY has sorted, which PRINT therefore does not shuffle."""


def check_int64(number):
    """Return `number`, or raise `GsqlError` if it is outside the range of a GSQL INT."""
    if INT64_MIN <= number <= INT64_MAX:
        return number
    raise GsqlError(f"an INT overflowed: {number} does not fit in 64 bits")


def check_initialised(value):
    """Return the accumulator's `value`, or raise `GsqlError` if it is still None."""
    if value is None:
        raise GsqlError("a MinAccum or MaxAccum was read before it had a value")
    return value


def check_limit(limit):
    """Return `limit`, a LIMIT or a heap's capacity, or raise `GsqlError` if it is negative."""
    if limit < 0:
        raise GsqlError(f"a LIMIT or heap capacity must not be negative, but is {limit}")
    return limit


def round_to_float32(number):
    """Return `number` at the single precision of a GSQL FLOAT."""
    return struct.unpack("f", struct.pack("f", number))[0]


def compute_quotient(dividend, divisor):
    """Divide two integers, truncating toward zero as C++ does."""
    magnitude = abs(dividend) // abs(divisor)
    return magnitude if (dividend < 0) == (divisor < 0) else -magnitude


def compute_remainder(dividend, divisor):
    """Return the remainder with the sign of `dividend`, as C++ does."""
    return dividend - divisor * compute_quotient(dividend, divisor)


def get_map_value(mapping, key):
    """Return `mapping[key]`, or raise `GsqlError` if `key` is missing."""
    if key not in mapping:
        raise GsqlError(f"get() was called with the missing key {key!r}")
    return mapping[key]


def sort_by_keys(items, sort_keys):
    """Return `items` sorted by `sort_keys`, which are pairs of (key function, is descending).

    Ties keep their input order, which is shuffled.
    """
    sorted_items = list(items)
    # The sort is stable, so the key that is applied last has the highest priority.
    for key, is_descending in reversed(sort_keys):
        sorted_items.sort(key=key, reverse=is_descending)
    return sorted_items


def select_distinct(rows, column_index):
    """Return the distinct values at `column_index` of `rows`, in order of first occurrence."""
    return list(dict.fromkeys(map(itemgetter(column_index), rows)))


def compute_union(left, right):
    """Return the vertex set `left UNION right`."""
    return list(dict.fromkeys(left + right))


def compute_intersection(left, right):
    """Return the vertex set `left INTERSECT right`."""
    return list(filter(set(right).__contains__, left))


def compute_difference(left, right):
    """Return the vertex set `left MINUS right`."""
    excluded = set(right)
    return [vertex for vertex in left if vertex not in excluded]


def shuffle_items(items, rng):
    """Return a new list of `items`, in an order that `rng` determines."""
    items = list(items)
    if len(items) <= MAX_UNIFORM_SHUFFLE_LENGTH:
        rng.shuffle(items)
        return items

    # A uniform shuffle of a long list would take longer than the query. Instead, rotate the list,
    # split it into strided slices, and concatenate them, each reversed with probability 1/2.
    rotation = rng.randrange(len(items))
    stride = rng.randrange(MIN_SHUFFLE_STRIDE, MAX_SHUFFLE_STRIDE + 1)
    rotated_items = items[rotation:] + items[:rotation]
    shuffled_items = []
    for offset in range(stride):
        direction = rng.choice((1, -1))
        shuffled_items += rotated_items[offset::stride][::direction]
    return shuffled_items
