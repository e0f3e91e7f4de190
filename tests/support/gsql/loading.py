"""Loading jobs, which parse delimited text into vertices and edges.

As on a server, an invalid line raises no error: it is only counted in the job's statistics.
"""

import re
from collections import Counter

from .datatypes import BOOL, DOUBLE, INT, STRING
from .errors import GsqlError
from .store import GraphStore
from .syntax import parse_options

# For each attribute type, the pattern of a valid token and the function that parses one.
TOKEN_PARSERS = {
    INT: (re.compile(r"[-+]?[0-9]+"), int),
    DOUBLE: (re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"), float),
    BOOL: (re.compile(r"(?i)true|false|0|1"), lambda token: token.lower() in ("true", "1")),
    STRING: (re.compile(r"(?s).*"), str),
}


class LoadingJob:
    """The LOAD statements of one job, grouped by the file tag (DEFINE FILENAME) that they read."""

    def __init__(self, store, file_tags_tree, *load_trees):
        self.statements_by_tag = {str(file_tag): [] for file_tag in file_tags_tree.children}
        for load_tree in load_trees:
            file_tag, *load_children = load_tree.children
            if file_tag not in self.statements_by_tag:
                raise GsqlError(f"the file name {file_tag} is not defined")
            self.statements_by_tag[file_tag].append(LoadStatement(store, *load_children))

    def run(self, file_tag, text, separator, line_terminator):
        """Load `text` with the statements that read `file_tag`.

        Returns the server's `parsingStatistics` object, or None if no statement reads `file_tag`.
        Raises `GsqlError` if `separator` or `line_terminator` differs from a statement's.
        """
        statements = self.statements_by_tag.get(file_tag)
        if not statements:
            return None
        delimiters = (separator, line_terminator)
        for statement in statements:
            if statement.delimiters != delimiters:
                raise GsqlError(
                    f"the request's sep and eol are {delimiters}, "
                    f"but the job's are {statement.delimiters}"
                )

        required_token_count = max(statement.required_token_count for statement in statements)
        line_counts = Counter(validLine=0)
        object_counts = {statement: Counter(validObject=0) for statement in statements}
        for line in text.removesuffix(line_terminator).split(line_terminator):
            tokens = line.split(separator)
            if not line:
                line_counts["emptyLine"] += 1
            elif len(tokens) < required_token_count:
                line_counts["notEnoughToken"] += 1
            else:
                line_counts["validLine"] += 1
                for statement, counts in object_counts.items():
                    counts[statement.load_row(tokens)] += 1

        object_statistics = {"vertex": [], "edge": []}
        for statement, counts in object_counts.items():
            type_name = statement.element_type.name
            object_statistics[statement.kind].append({"typeName": type_name, **counts})
        return {"fileLevel": dict(line_counts), "objectLevel": object_statistics}


class LoadStatement:
    """One `LOAD file TO kind type_name VALUES (columns) USING options` statement."""

    def __init__(self, store: GraphStore, kind, type_name, columns_tree, options_tree):
        self.store = store
        self.kind = kind.lower()
        if self.kind == "vertex":
            self.element_type = store.get_vertex_type(type_name)
            id_count = 1
        else:
            self.element_type = store.get_edge_type(type_name)
            id_count = 2
        options = parse_options(options_tree, {"SEPARATOR", "EOL", "VERTEX_MUST_EXIST"})
        self.delimiters = (options.get("SEPARATOR", ","), options.get("EOL", "\n"))
        self.endpoints_must_exist = options.get("VERTEX_MUST_EXIST") == "true"

        # VALUES lists the ids and then every attribute. `$n` reads column n, and `_` skips one.
        columns = [
            None if token == "_" else int(token.removeprefix("$"))
            for token in columns_tree.children
        ]
        attribute_types = self.element_type.attribute_types
        expected_count = id_count + len(attribute_types)
        if len(columns) != expected_count:
            raise GsqlError(f"{type_name} takes {expected_count} VALUES, not {len(columns)}")
        self.id_columns = columns[:id_count]
        if None in self.id_columns:
            raise GsqlError(f"an id of {type_name} cannot be skipped with _")
        self.required_token_count = 1 + max(column or 0 for column in columns)
        self.attribute_parsers = [
            (name, column, *TOKEN_PARSERS[attribute_types[name]])
            for name, column in zip(attribute_types, columns[id_count:], strict=True)
            if column is not None
        ]

    def load_row(self, tokens):
        """Store the vertex or edge in `tokens`, and return the name of the counter to increment."""
        primary_ids = [tokens[column] for column in self.id_columns]
        if not all(primary_ids):
            return "noIdFound"
        attributes = {}
        for name, column, pattern, parse_token in self.attribute_parsers:
            if not pattern.fullmatch(tokens[column]):
                return "invalidAttribute"
            attributes[name] = parse_token(tokens[column])

        if self.kind == "vertex":
            self.store.upsert_vertex(self.element_type, primary_ids[0], attributes)
        else:
            self._load_edge(*primary_ids, attributes)
        # A skipped edge also counts as valid: the vendor does not say that a server reports it.
        return "validObject"

    def _load_edge(self, source_id, target_id, attributes):
        """Store an edge. If an endpoint is missing, create it, or skip for VERTEX_MUST_EXIST."""
        edge_type = self.element_type
        source_type, target_type = map(self.store.get_vertex_type, edge_type.endpoint_type_names)
        both_exist = source_id in source_type.primary_ids and target_id in target_type.primary_ids
        if self.endpoints_must_exist and not both_exist:
            return
        source = self.store.upsert_vertex(source_type, source_id, {})
        target = self.store.upsert_vertex(target_type, target_id, {})
        self.store.upsert_edge(edge_type, source, target, attributes)
