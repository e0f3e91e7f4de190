"""GSQL's reserved words, which cannot be identifiers. Schemas and queries have separate lists."""

from .errors import GsqlError

SCHEMA_RESERVED_WORDS = """
accum add all allocate alter and any as asc avg bag batch between bigint blob bool boolean both
break by call cascade case catch char character check clob coalesce compress const constraint
continue cost count create current_date current_time current_timestamp cursor datetime day decimal
declare delete desc distinct do double drop edge else elseif end escape exception exists false file
filter fixed_binary float for foreach from function global graph group having header hour if ignore
in index insert int integer intersect interval into is job join key leading like limit list load
log long map minus minute nobody not null offset on or order pinned primary primary_id print proxy
query quit raise range reduce replace return returns row sample second select set static string sum
target temp_table then to to_csv trailing true try tuple type typedef uint union update upsert using
values vertex when where while with
"""

QUERY_RESERVED_WORDS = """
accum and any api as asc avg bag batch between bool both break by case catch coalesce compress
continue count create datetime delete desc distributed do double edge else end escape exception
false file filter float for foreach from graph having if in insert int interpret intersect interval
into is isempty jsonarray jsonobject leading like limit list log map match max min minus not now
null offset or order path per pinned print query raise range replace return returns run sample
select set src static string sum syntax tags target tgt then to to_csv trailing trim true try tuple
typedef uint union update values vertex when where while with
"""

# A server compiles each query to C++, so a query cannot use the keywords of C++ either.
CPP_RESERVED_WORDS = """
alignas alignof and_eq asm auto bitand bitor char char16_t char32_t class compl concept const
const_cast constexpr decltype default dynamic_cast enum explicit export extern friend goto inline
long mutable namespace new noexcept not_eq nullptr operator or_eq private protected public register
reinterpret_cast requires short signed sizeof static_assert static_cast struct switch template this
thread_local throw typeid typename unsigned using virtual void volatile wchar_t xor xor_eq
"""


def validate_schema_identifier(name):
    """Return the graph, job, type or attribute `name` as a string. Raises if it is reserved."""
    return _validate_identifier(name, SCHEMA_RESERVED_WORDS)


def validate_query_identifier(name):
    """Return `name`, which a query defines, as a string. Raises if it is reserved."""
    return _validate_identifier(name, QUERY_RESERVED_WORDS + CPP_RESERVED_WORDS)


def _validate_identifier(name, reserved_words):
    if name.lower() in reserved_words.split() or name.lower().startswith("gsql_sys_"):
        raise GsqlError(f"'{name}' is a reserved word")
    return str(name)
