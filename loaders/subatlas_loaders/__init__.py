"""Reading dumps into the store, and the store into vertices and edges.

`subatlas` uses only the following. Import contracts in pyproject.toml keep the rest private.

    common      errors, names, files and progress, with no heavy dependency
    readers     `ReadOptions`: how an input file is to be read
    store       `ingest`, `frames`, `manifest`, `tombstones`, `redaction`, `record_filter` and
                `record_files`. They are separate modules so that serving need not import Polars
    corpus      `open_corpus`: aggregation of the stored records
    tigergraph  deployment, loading and deletion on a server
    cluster, outputs, remote
"""
