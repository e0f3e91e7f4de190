"""The use cases that the CLI and the Python API share, one per module.

`ingest`, `build`, `update` and `evaluate` take a validated model from `options`. They import
heavy libraries inside their functions, so that `--help` and `import subatlas` stay fast. `forget`
and `publish` import theirs at module level, so callers import those two modules lazily.
"""
