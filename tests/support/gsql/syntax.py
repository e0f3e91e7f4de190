"""Splits GSQL text into commands and parses them, naming the unsupported feature on failure."""

import json
import re
from functools import cache

from lark import Lark, UnexpectedInput

from .errors import GsqlError, UnsupportedGsqlError

STRING_LITERAL_PATTERN = r'"(?:[^"\\\n]|\\.)*"'

# A pattern for each GSQL feature that the grammar lacks. They are searched only after a parse
# error, and the first that matches is reported.
UNSUPPORTED_FEATURES = {
    "a syntax other than V2": r"\bSYNTAX\s+\"?V[13]\b",
    "a template or interpreted query": r"(TEMPLATE|INTERPRET)\s+QUERY",
    "subqueries": r"\bRETURNS?\b",
    "an API version": r"\bAPI\s*\(",
    "directed edges": r"\bDIRECTED\b|-\s*\(\s*<|\w>\s*[:|)*.]",
    "an arrow outside the parentheses": r"\)\s*->|<-\s*\(",
    "CASE": r"\bCASE\b",
    "SAMPLE": r"\bSAMPLE\b",
    "OFFSET": r"\bOFFSET\b|\bLIMIT\s+\w+\s*,",
    "files": r"\bFILE\b|\bTO_CSV\b|\bLOADACCUM\b",
    "exceptions": r"\b(EXCEPTION|RAISE|TRY)\b",
    "INSERT, UPDATE and DELETE": r"(?<!\.)\b(INSERT|UPDATE|DELETE)\b",
    "SQL-like SELECT": r"\bSELECT\b[^;]*\bINTO\b|\bSELECT\s+DISTINCT\b",
    "BETWEEN, LIKE and IS NULL": r"\b(BETWEEN|LIKE|IS\s+(NOT\s+)?NULL)\b",
    "IN as an operator": r"\b(WHERE|IF|AND|OR)\s+[\w.@()]+\s+(NOT\s+)?IN\b",
    "ArrayAccum and GroupByAccum": r"\b(ArrayAccum|GroupByAccum)\b",
    "STATIC accumulators": r"\bSTATIC\b",
    "edge accumulators": r"\bEDGE\s+@",
    "primed accumulators": r"@\w+'",
    "exponent literals": r"\b\d[\d.]*e[-+]?\d",
    "# comments": r"#",
    "POST_ACCUM with an underscore or an alias": r"POST_ACCUM|POST-ACCUM\s*\(",
    "more than one POST-ACCUM": r"POST-ACCUM[^;]*POST-ACCUM",
    "more than one hop": r"\bFROM\b[^;]*\)\s*-\s*\w*(:\w+)?\s*-\s*\(|\bFROM\s+\w+:\w+\s*,",
    "a hop without one edge type and one aliased vertex type": (
        r"\bFROM\s+[\w:\s]+-\s*\((?!\s*\w+\s*(:\s*\w+\s*)?\)\s*-\s*\w+\s*:)"
    ),
    "a source without an alias": r"\bFROM\s+\w+(\s*[-;]|\s+\w)",
    "bit operators": r"<<|\s>>\s|\s[&|^]\s",
    "STRING COMPRESS": r"\bCOMPRESS\b",
    "anonymous tuples": r"(?<!TYPEDEF\s)\bTUPLE\s*<",
    "a local collection": r"ACCUM\b[^;]*\b(SET|BAG|LIST|MAP)\s*<",
    "a vertex set with a declared type": r"[;{]\s*\w+\s*\(\s*[\w|]+\s*\)\s*=",
    "a seed set without braces, or of several parts": r"=\s*\w+\.\*|=\s*\{([^{}]*,[^{}]*)?\s*\}",
    "collection literals": r"(=|->|\bIN)\s*(\[|\([^()]*,)",
    "a tuple field with its name first": r"\bTUPLE\s*<\s*\w+\s+(U?INT|FLOAT|DOUBLE|STRING|VERTEX)",
    "RANGE with a step": r"\]\s*\.\s*STEP",
    "PRINT with WHERE": r"\bPRINT\b[^;]*\bWHERE\b",
    "LOG and other procedures": r";\s*\w+\s*\([^;]*\)\s*;",
    "a query without FOR GRAPH and SYNTAX V2": r"\bQUERY\b(?![^{]*FOR\s+GRAPH\s+\w+\s+SYNTAX)",
}


@cache
def _load_parser():
    start_rules = ["schema_job", "loading_job", "query"]
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", start=start_rules)


@cache
def parse_definition(text, start_rule):
    """Return the parse tree of one job or query, from `text` that has no comments.

    Raises `UnsupportedGsqlError` if the parse fails and `text` has one of `UNSUPPORTED_FEATURES`,
    and `GsqlError` for any other syntax error.
    """
    try:
        return _load_parser().parse(text, start=start_rule)
    except UnexpectedInput as error:
        text_without_strings = re.sub(STRING_LITERAL_PATTERN, '""', text)
        for feature, pattern in UNSUPPORTED_FEATURES.items():
            if re.search(pattern, text_without_strings, re.IGNORECASE):
                raise UnsupportedGsqlError(feature) from None
        excerpt = text[error.pos_in_stream :].partition("\n")[0]
        raise GsqlError(f"syntax error at line {error.line}, near '{excerpt}'") from None


def split_commands(text):
    """Yield the commands in `text`, without comments.

    A job or query ends at its closing brace, and any other command at the end of its line.
    """
    remaining_text = strip_comments(text)
    while remaining_text := remaining_text.lstrip():
        if re.match(r"CREATE\s[\w\s]*?\b(JOB|QUERY)\b", remaining_text, re.IGNORECASE):
            end_index = _find_block_end(remaining_text)
        else:
            end_index = len(remaining_text.partition("\n")[0])
        yield remaining_text[:end_index].rstrip()
        remaining_text = remaining_text[end_index:]


def strip_comments(text):
    """Replace each comment in `text` with whitespace, preserving line numbers."""

    def replace_comment(match):
        return match["string"] or " " + "\n" * match[0].count("\n")

    # String literals are matched too, so that a `//` inside one does not start a comment.
    pattern = rf"(?P<string>{STRING_LITERAL_PATTERN})|//[^\n]*|/\*(?s:.*?)\*/"
    return re.sub(pattern, replace_comment, text)


def parse_string_literal(token):
    """Return the value of the quoted string `token`, whose escapes are a subset of JSON's."""
    return json.loads(token, strict=False)


def parse_options(options_tree, allowed_names):
    """Return the values of a WITH or USING clause by upper-case name, or {} for None.

    Raises `UnsupportedGsqlError` for an option that is not in `allowed_names`.
    """
    options = {}
    for option_tree in options_tree.children if options_tree else []:
        name, value = option_tree.children
        if name.upper() not in allowed_names:
            raise UnsupportedGsqlError(f"the option {name.upper()}")
        options[name.upper()] = parse_string_literal(value)
    return options


def is_descending(direction):
    """Return True if `direction`, a sort key's ASC or DESC token or None, is DESC."""
    return direction is not None and direction.upper() == "DESC"


def _find_block_end(text):
    """Return the index after the brace that closes the first `{`, or `len(text)` if none does."""
    depth = 0
    for match in re.finditer(rf"{STRING_LITERAL_PATTERN}|[{{}}]", text):
        if match[0] == "{":
            depth += 1
        elif match[0] == "}":
            depth -= 1
            if depth == 0:
                return match.end()
    return len(text)
