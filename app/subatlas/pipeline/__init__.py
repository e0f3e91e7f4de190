"""The pipelines that write a snapshot: `build`, `update` and the migration of older formats."""
