"""A compression extension in `--out` is either applied or rejected, never ignored."""

import bz2
import gzip
import lzma
from pathlib import Path

import pytest
import zstandard

DECOMPRESSORS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": zstandard.open}


@pytest.mark.parametrize(
    ("command", "file_name"),
    [
        *(("export vectors", f"vectors.bin{suffix}") for suffix in DECOMPRESSORS),
        *(("export activity", f"activity.csv{suffix}") for suffix in DECOMPRESSORS),
        ("export vectors", "vectors.txt.GZ"),
        ("export graph", "graph.graphml.gz"),
        ("export network", "network.gexf.gz"),
        ("export network", "network.csv.gz"),
        ("axis --left nba --right nfl", "axis.csv.gz"),
    ],
)
def test_output_decompresses_to_the_plain_file(run_cli, simulated_atlas, command, file_name):
    path = Path(file_name)
    for output_path in (path, path.stem):
        result = run_cli(
            *command.split(), "--out", output_path, "--data", simulated_atlas.data_directory
        )
        assert result.status == 0
    assert path.stat().st_size > 0
    with DECOMPRESSORS[path.suffix.lower()](path, "rb") as file:
        assert file.read() == Path(path.stem).read_bytes()


@pytest.mark.parametrize(
    ("command", "file_name"),
    [
        ("export vectors", "vectors.zip"),
        ("export vectors", "vectors.csv.gz"),
        ("export graph", "graph.tar.gz"),
        ("export graph", "graph.gexf"),
        ("export network", "network.gexf.lz4"),
        ("export network", "network.parquet.gz"),
        ("export activity", "activity.csv.gz.gz"),
        ("bots", "bots.txt.gz"),
    ],
)
def test_unsupported_extension_is_rejected(run_cli, simulated_atlas, command, file_name):
    result = run_cli(*command.split(), "--out", file_name, "--data", simulated_atlas.data_directory)
    assert result.status != 0
    assert file_name in result.err
    assert not Path(file_name).exists()
