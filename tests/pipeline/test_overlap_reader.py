"""Reading the two tables of `build --overlaps` in the forms that users save."""

import gzip
import io
from zipfile import ZipFile

import polars as pl
import pytest

from subatlas.pipeline import overlap_reader, table_rows
from subatlas.pipeline.overlap_reader import read_overlap_table
from subatlas_loaders.common.errors import InvalidInputError

SIZES = "subreddit,size\nnull,40\nNBA,2000\n007,1500\nunpaired,99\n"
ROWS = "nba,007,1200\nnull,nba,30\n"
PAIRS = "a,b,count\n" + ROWS


def make_zip(members):
    """Return a ZIP archive of `members`, which maps file names to contents."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def make_parquet(**columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


def read_table(directory, pairs=PAIRS, sizes=SIZES):
    """Write the contents `pairs` and `sizes` to `directory`, and read them as an overlap table."""
    for name, content in {"pairs": pairs, "sizes": sizes}.items():
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_overlap_table(directory / "pairs", directory / "sizes")[0]


EQUIVALENT_INPUTS = {
    "plain": {},
    "no header": {"pairs": ROWS, "sizes": SIZES.partition("\n")[2]},
    "unknown header": {"pairs": "first,second,people\n" + ROWS},
    "reordered columns": {"pairs": ",Weight,Target,Source\n0,1200,007,nba\n1,30,nba,null\n"},
    "BigQuery header": {"pairs": "t1_subreddit,t2_subreddit,NumOverlaps\n" + ROWS},
    "repeated header": {"pairs": PAIRS + PAIRS},
    "title rows": {"pairs": "Overlaps, 2016\n\n" + PAIRS.replace(",", ";") + ";;\n"},
    "spaces": {"pairs": ROWS.replace(",", " ")},
    "UTF-16 TSV": {"pairs": PAIRS.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")},
    "bare CR": {"pairs": PAIRS.replace("\n", "\r")},
    "both directions": {"pairs": PAIRS + "007,nba,1200\nnba,null,30\n"},
    "self-pair and zero": {"pairs": PAIRS + "nba,nba,2000\nnba,unpaired,0\n"},
    "prefix and case": {"pairs": PAIRS.replace("nba", "/r/Nba"), "sizes": SIZES + "r/nba,2000\n"},
    "profile page": {"pairs": PAIRS + "u_ada,nba,12\n", "sizes": SIZES + "u_ada,12\n"},
    "number formats": {"pairs": 'nba,007,"1,200"\nnull,nba,30.0\n'},
    "gzip": {"pairs": gzip.compress(PAIRS.encode())},
    "ZIP": {"pairs": make_zip({"p.csv": PAIRS, "__MACOSX/": "", "__MACOSX/._p.csv": "\0"})},
    "Parquet": {"pairs": make_parquet(n=[1200.0, 30], a=["nba", "null"], b=["007", "nba"])},
}


@pytest.mark.parametrize("inputs", EQUIVALENT_INPUTS.values(), ids=EQUIVALENT_INPUTS)
def test_equivalent_inputs_give_the_same_table(tmp_path, inputs):
    table = read_table(tmp_path, **inputs)
    assert table.names == ["NBA", "007", "null"]
    assert table.user_counts.tolist() == [2000, 1500, 40]
    assert table.shared_user_counts.toarray().tolist() == [[0, 1200, 30], [1200, 0, 0], [30, 0, 0]]


@pytest.mark.parametrize(
    ("inputs", "expected_message"),
    [
        ({"pairs": PAIRS + "nba,nfl,5\n"}, "row 4: r/nfl has no size"),
        ({"pairs": PAIRS + "null,007,41\n"}, "share 41 users, but the size of r/null is 40"),
        ({"pairs": PAIRS + "nba,null,31\n"}, "row 4: .* share 31 users, but 30 in row 3"),
        ({"sizes": SIZES + "nba,7\n"}, "row 6: r/nba has two sizes, 2,000 and 7"),
        ({"pairs": PAIRS + "null,007,0.5\n"}, "'0.5' is not a count"),
        ({"pairs": PAIRS + "null,007,1.000\n"}, "'1.000' is not a count"),
        ({"pairs": PAIRS + "null,007,-3\n"}, "'-3' is not a count"),
        ({"pairs": PAIRS + "null,007,\n"}, "row 4: '' is not a count"),
        ({"pairs": PAIRS + ",007,3\n"}, "'' is not a subreddit name"),
        ({"pairs": PAIRS + "null,007,1,200\n"}, "expected 3 fields, found 4"),
        ({"pairs": PAIRS + "null,007\n"}, "expected 3 fields, found 2"),
        ({"pairs": "a,b,count\nnba,nba,3\n"}, "no pair of two different subreddits"),
        ({"pairs": ""}, "no header or row with the columns a, b, count"),
        ({"pairs": SIZES, "sizes": PAIRS}, "no header or row with the columns"),
        ({"pairs": gzip.compress(PAIRS.encode())[:-9]}, "Cannot read"),
        ({"pairs": make_zip({"p.csv": PAIRS, "s.csv": SIZES})}, "with 2 files"),
        ({"pairs": make_parquet(x=["nba"])}, "has the columns x. Expected a, b, count"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(tmp_path, inputs, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        read_table(tmp_path, **inputs)


@pytest.mark.parametrize(
    ("module", "limit_name", "limit", "pairs"),
    [
        (table_rows, "MAX_ROW_COUNT", 5, PAIRS + ROWS * 20),
        (table_rows, "MAX_ROW_COUNT", 1, EQUIVALENT_INPUTS["Parquet"]["pairs"]),
        (table_rows, "MAX_BYTE_COUNT", 500, gzip.compress((ROWS * 99).encode())),
        (overlap_reader, "MAX_PAIRED_SUBREDDIT_COUNT", 2, PAIRS),
    ],
    ids=["CSV rows", "Parquet rows", "decompressed bytes", "subreddits"],
)
def test_table_past_a_limit_is_rejected(tmp_path, monkeypatch, module, limit_name, limit, pairs):
    monkeypatch.setattr(module, limit_name, limit)
    with pytest.raises(InvalidInputError, match="limit"):
        read_table(tmp_path, pairs)


def test_lines_skipped_before_headerless_data_are_reported(tmp_path, capsys):
    read_table(tmp_path, "null,007,NA\n" + ROWS)
    assert "skipped 'null,007,NA'" in capsys.readouterr().err
