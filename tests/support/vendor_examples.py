"""Adapts the vendor's example graphs and queries to the interpreter's subset, for `calibrate.py`.

Few examples are inside the subset as written: most print without AS, or omit an alias or a type
that the schema implies. The rewrites change only the syntax of a query, never its logic.
"""

import re

from tests.support.gsql import GsqlDatabase
from tests.support.gsql.syntax import STRING_LITERAL_PATTERN, strip_comments

SCALAR_TYPE_NAMES = ("STRING", "INT", "DOUBLE", "BOOL")
# Pairs of (pattern, replacement), applied in order and ignoring case.
SYNTAX_REWRITES = [
    # Remove `#` comments and version clauses, and give every query the same header.
    (r"(?m)#.*$", ""),
    (r'\bAPI\s*\("v2"\)|\bSYNTAX\s+"?v[12]"?', ""),
    (
        r"(?s)(\bQUERY\s+\w+\s*\([^{]*?\))\s*(FOR\s+GRAPH\s+\w+\s*)?\{",
        r"\1 FOR GRAPH G SYNTAX V2 {",
    ),
    # Use the subset's types. A plain number as the value of a map acts as a SumAccum.
    (r"\bFLOAT\b", "DOUBLE"),
    (r"\bUINT\b", "INT"),
    (r"(MapAccum\s*<\s*\w+\s*,\s*)(INT|DOUBLE)\s*>", r"\1SumAccum<\2>>"),
    # Write POST-ACCUM with a hyphen and no alias.
    (r"\bPOST[-_]ACCUM(\s*\(\w+\))?", "POST-ACCUM"),
    # Remove the direction of a hop, written as `-(edge)->` or `-(edge>)-`.
    (r"\)\s*->(?=\s*\w*\s*:)", ")-"),
    (r"(?<=\w)>(?=\s*(:\s*\w+\s*)?\)\s*-)", ""),
    # Write a seed set with braces and no declared type, and give a source an alias.
    (r"\b(\w+)\s*\(\w+\)\s*=\s*\{", r"\1 = {"),
    (r"=\s*(\w+\.\*)", r"= {\1}"),
    (r"\bFROM\s+(\w+)\s*-", r"FROM \1:unnamed -"),
    # Give every WHILE a LIMIT.
    (r"\bWHILE\b((?:(?!\bLIMIT\b)[^;])*?)\bDO\b", r"WHILE \1 LIMIT 1000 DO"),
    # Rename the identifiers that are reserved words.
    (r"(?<![\w.@\"])(src|tgt|path)\b", r"\1_"),
    # Write CASE WHEN as IF.
    (r"\bCASE\s+WHEN\b", "IF"),
    (r"\bWHEN\b(?=[^;]*?\bTHEN\b)", "ELSE IF"),
]


def parse_example_graphs(page_text):
    """Parse the AsciiDoc page that lists the example graphs.

    Returns, by lower-case graph name, a pair of the graph's DDL and its data files' text by name.
    """
    graphs = {}
    for section in page_text.split("\n== ")[1:]:
        graph_name = section.split()[0].lower()
        ddl = re.search(r"(?s)----\n(.*?)----", section)[1]
        data_files = dict(re.findall(r"(?s)\.file: (\w+).*?----\n(.*?)----", section))
        graphs[graph_name] = (ddl, data_files)
    return graphs


def load_example_graph(ddl, data_files, seed):
    """Return a `GsqlGraph` named G that has the schema in `ddl` and the data in `data_files`.

    Attributes whose type is not in `SCALAR_TYPE_NAMES` are omitted. A directed edge type between
    two different vertex types becomes undirected, which is equivalent when it is traversed
    forwards. Other directed edge types are omitted.
    """
    database = GsqlDatabase(seed)
    database.execute("CREATE GRAPH G()")
    attribute_type_names = _create_schema(database, ddl)
    _load_data_files(database, ddl, data_files, attribute_type_names)
    return database.graphs["G"]


def rewrite_query(query_text, store=None):
    """Rewrite `query_text` in the syntax of the subset, as far as possible.

    If `store` is given, its schema supplies the target vertex types that hops omit. Returns the
    new text, and a dict from each generated PRINT label to the expression that the vendor's output
    uses as the key.
    """
    query_text = strip_comments(query_text)
    for pattern, replacement in SYNTAX_REWRITES:
        query_text = re.sub(pattern, replacement, query_text, flags=re.IGNORECASE)
    if store:
        query_text = _add_target_types(query_text, store)
    return _add_print_labels(query_text)


def split_on_commas(text):
    """Split `text` at the commas that are outside all brackets and string literals."""
    items = [""]
    depth = 0
    for token in re.findall(rf"(?s){STRING_LITERAL_PATTERN}|.", text):
        if token in ("(", "["):
            depth += 1
        elif token in (")", "]"):
            depth -= 1
        if token == "," and depth == 0:
            items.append("")
        else:
            items[-1] += token
    return [item.strip() for item in items if item.strip()]


def _create_schema(database, ddl):
    """Add the supported vertex and edge types of `ddl` to the graph G of `database`.

    Returns, for each type in `ddl`, the type names of all its attributes, omitted ones included.
    """
    statements = []
    attribute_type_names = {}
    for kind, name, field_list in re.findall(
        r"CREATE ([A-Z ]*(?:VERTEX|EDGE)) (\w+)\((.*?)\)", ddl
    ):
        # Remove type arguments first, because they can contain commas.
        fields = [field.strip() for field in re.sub(r"<.*?>", "", field_list).split(",")]
        id_count = 1 if kind == "VERTEX" else 2
        attributes = fields[id_count:]  # Each is "name TYPE".
        attribute_type_names[name] = [attribute.split()[1] for attribute in attributes]
        scalar_attributes = _select_scalars(attributes, attribute_type_names[name])
        if kind == "VERTEX":
            definition = ", ".join(["PRIMARY_ID own_id STRING", *scalar_attributes])
            statements.append(f"ADD VERTEX {name} ({definition});")
            continue
        source_field, target_field = fields[:id_count]  # "FROM Type" and "TO Type".
        if kind == "UNDIRECTED EDGE" or source_field.split()[1] != target_field.split()[1]:
            definition = ", ".join([source_field, target_field, *scalar_attributes])
            statements.append(f"ADD UNDIRECTED EDGE {name} ({definition});")
    job = f"CREATE SCHEMA_CHANGE JOB types FOR GRAPH G {{ {' '.join(statements)} }}"
    database.execute(f"USE GRAPH G\n{job}\nRUN SCHEMA_CHANGE JOB types")
    return attribute_type_names


def _load_data_files(database, ddl, data_files, attribute_type_names):
    """Run each loading job of `ddl` on the graph G, without the columns of omitted attributes."""
    graph = database.graphs["G"]
    supported_types = graph.store.vertex_types | graph.store.edge_types
    for job_name, file_name in re.findall(r'RUN LOADING JOB (\w+) USING f="./(\w+)"', ddl):
        match = re.search(rf"(?s){job_name} FOR.*?TO (VERTEX|EDGE) (\w+) VALUES\(([^\n]*)\)", ddl)
        kind, type_name, column_list = match.groups()
        if type_name not in supported_types or file_name not in data_files:
            continue
        # Remove the arguments of token functions first, because they can contain commas.
        columns = [column.strip() for column in re.sub(r"\(.*?\)", "", column_list).split(",")]
        id_count = 1 if kind == "VERTEX" else 2
        scalar_columns = _select_scalars(columns[id_count:], attribute_type_names[type_name])
        values = ", ".join(columns[:id_count] + scalar_columns)
        job_body = f"DEFINE FILENAME f; LOAD f TO {kind} {type_name} VALUES ({values});"
        database.execute(f"USE GRAPH G\nCREATE LOADING JOB {job_name} FOR GRAPH G {{{job_body}}}")
        graph.run_loading_job(job_name, "f", data_files[file_name], ",", "\n")


def _select_scalars(items, type_names):
    """Return those of `items` whose corresponding entry in `type_names` is a supported scalar."""
    pairs = zip(items, type_names, strict=False)
    return [item for item, type_name in pairs if type_name in SCALAR_TYPE_NAMES]


def _add_target_types(query_text, store):
    """Rewrite each hop `(edge)- :t` as `(edge)- Type:t`, where `Type` is the edge's TO type."""

    def add_target_type(match):
        edge_type = store.edge_types.get(match[1])
        if edge_type is None:
            return match[0]
        return f"{match[0].removesuffix(':')} {edge_type.endpoint_type_names[1]}:"

    return re.sub(r"\(\s*(\w+)(\s*:\s*\w+)?\s*\)\s*-\s*:", add_target_type, query_text)


def _add_print_labels(query_text):
    """Add `AS label` to each PRINT item that has none. Return the text, and each label's item."""
    original_labels = {}

    def label_item(item):
        if projection := re.fullmatch(r"(?s)(\w+)\s*\[(.*)\]", item):
            return f"{projection[1]}[{label_items(projection[2])}]"
        if re.search(r"(?i)\bAS\s+\w+$|\bWHERE\b|\bTO_CSV\b", item):
            return item
        label = f"printed{len(original_labels)}"
        original_labels[label] = item
        return f"{item} AS {label}"

    def label_items(item_list):
        return ", ".join(map(label_item, split_on_commas(item_list)))

    print_pattern = rf"(?i)\bPRINT\s((?:{STRING_LITERAL_PATTERN}|[^;])*);"
    query_text = re.sub(print_pattern, lambda match: f"PRINT {label_items(match[1])};", query_text)
    return query_text, original_labels
