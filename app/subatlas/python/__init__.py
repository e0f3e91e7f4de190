"""The Python API, whose queries return pandas frames."""
