"""Snapshots: directories of arrays that `build` writes once and everything else only reads."""
