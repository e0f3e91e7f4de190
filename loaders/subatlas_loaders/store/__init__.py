"""The store: Parquet parts made from input files, their manifest, and the tombstones."""
