"""The entry point of `export`: select the data and the file format for a request."""

from collections.abc import Iterable
from pathlib import Path

from subatlas.errors import BadQuestion
from subatlas.export import graphs, tables
from subatlas.export.compression import get_format_suffix, open_output
from subatlas.export.table_formats import TABLE_WRITERS, write_table
from subatlas.export.vectors import write_word2vec
from subatlas.query.atlas import Atlas
from subatlas.query.requests import ExportRequest
from subatlas_loaders.common.progress import report_step

TABLE_EXPORTS = {
    "users": tables.iter_user_batches,
    "subreddits": tables.iter_subreddit_batches,
    "comments": tables.iter_comment_batches,
    "activity": tables.iter_activity_batches,
    "replies": tables.iter_reply_batches,
    "cooccurrence": tables.iter_cooccurrence_batches,
}
"""The source of each table, by the value of `ExportRequest.what`."""


def export_snapshot(atlas: Atlas, request: ExportRequest) -> None:
    """Write the export `request.what` to `request.out`, in the format of its extension.

    Raises `BadQuestion` if the export is not available in that format.
    """
    export_name = request.what
    output_path = request.out
    suffix = get_format_suffix(output_path)
    is_table_format = suffix in TABLE_WRITERS
    if export_name == "graph" and suffix == ".gexf":
        raise BadQuestion(
            f"`export graph` writes GraphML. Change the extension of {output_path} to .graphml."
        )
    if export_name in ("vectors", "graph") and is_table_format:
        raise BadQuestion(
            f"`export {export_name}` does not write a table. Change the extension of "
            f"{output_path} to {'.graphml' if export_name == 'graph' else '.txt or .bin'}."
        )
    if export_name == "vectors":
        write_word2vec(atlas, request.method, output_path)
    elif export_name == "graph":
        _write_graph(graphs.serialize_user_graph(atlas), output_path, atlas.data_directory)
    elif export_name == "network" and is_table_format:
        edge_table = graphs.build_network_edges(atlas, request.include_adult)
        write_table([edge_table], output_path, atlas.data_directory)
    elif export_name == "network":
        xml_chunks = graphs.serialize_network(atlas, suffix, request.include_adult)
        _write_graph(xml_chunks, output_path, atlas.data_directory)
    else:
        write_table(TABLE_EXPORTS[export_name](atlas), output_path, atlas.data_directory)


def _write_graph(xml_chunks: Iterable[str], output_path: Path, data_directory: Path) -> None:
    """Stream `xml_chunks` to `output_path` as UTF-8."""
    with open_output(output_path, data_directory) as file, report_step("Writing graph"):
        for chunk in xml_chunks:
            file.write(chunk.encode())
