"""Time `subatlas ingest` on 1.8 kB records, against DuckDB and against decompression alone.

.venv/bin/python scripts/benchmarks/ingest.py

Every timing is of a whole process, including its start-up.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import SUBATLAS_EXECUTABLE, print_timing, time_process
from wide_comments import format_subreddit_name, generate_wide_comments

from subatlas_loaders.common.files import write_atomically

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BASELINE_COMMAND = (sys.executable, Path(__file__).with_name("baseline_ingest.py"))
MALFORMED_LINE_INTERVAL = 10_000
MALFORMED_LINE_LENGTH = 900
SMALL_FILE_COUNT = 2_000
LINES_PER_SMALL_FILE = 5
# Fifty subreddits of medium popularity, which together have about 4% of the lines.
SUBREDDIT_FILTER = ",".join(map(format_subreddit_name, range(100, 150)))
# Equivalent to `zstd --long=31`, with which the monthly dumps are compressed.
LONG_WINDOW_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.window_log: 31,
    zstd.CompressionParameter.enable_long_distance_matching: 1,
}


def write_wide_dump(path: Path, line_count: int, *, malformed: bool) -> None:
    """Write a `.zst` dump. With `malformed`, truncate one line in `MALFORMED_LINE_INTERVAL`."""
    with zstd.open(path, "wb", options=LONG_WINDOW_OPTIONS) as dump_file:
        for batch in generate_wide_comments(line_count):
            if malformed:
                first_row = len(batch) // 2 % MALFORMED_LINE_INTERVAL
                rows = list(range(first_row, len(batch), MALFORMED_LINE_INTERVAL))
                batch.scatter(rows, batch.gather(rows).str.head(MALFORMED_LINE_LENGTH))
            dump_file.write((batch.str.join("\n").item() + "\n").encode())


def write_inputs(input_directory: Path, line_count: int) -> None:
    """Create `input_directory` with `clean.zst`, `malformed.zst` and the files in `small/`."""
    with write_atomically(input_directory) as temporary_directory:
        small_directory = temporary_directory / "small"
        small_directory.mkdir(parents=True)
        write_wide_dump(temporary_directory / "clean.zst", line_count, malformed=False)
        write_wide_dump(temporary_directory / "malformed.zst", line_count, malformed=True)
        batches = generate_wide_comments(SMALL_FILE_COUNT * LINES_PER_SMALL_FILE)
        lines = [line for batch in batches for line in batch]
        for file_index in range(SMALL_FILE_COUNT):
            text = "\n".join(lines[file_index::SMALL_FILE_COUNT]) + "\n"
            (small_directory / f"{file_index}.jsonl").write_text(text)


def time_round(input_directory: Path) -> dict[str, float]:
    """Run each command once, and return its time in seconds by label."""
    clean_path = input_directory / "clean.zst"
    with TemporaryDirectory() as scratch_name:
        output_directory = Path(scratch_name)

        def make_ingest_command(name: str, *arguments: str | Path) -> tuple[str | Path, ...]:
            return (SUBATLAS_EXECUTABLE, "ingest", *arguments, "--data", output_directory / name)

        commands: dict[str, tuple[str | Path, ...]] = {
            "decompression": (*BASELINE_COMMAND, clean_path),
            "DuckDB": (*BASELINE_COMMAND, clean_path, output_directory / "baseline.parquet"),
            "ingest": make_ingest_command("clean", clean_path),
            "50 subreddits": make_ingest_command(
                "filtered", clean_path, "--subreddits", SUBREDDIT_FILTER
            ),
            "malformed": make_ingest_command("malformed", input_directory / "malformed.zst"),
            "small files": make_ingest_command("small", input_directory / "small"),
        }
        return {label: time_process(label, *command) for label, command in commands.items()}


def run_benchmark(input_directory: Path, round_count: int) -> None:
    """Print each command's minimum time over `round_count` rounds, and the ratios between them."""
    # Each round runs every command, so that background load affects all of them similarly.
    rounds = []
    for round_number in range(1, round_count + 1):
        print(f"Round {round_number}")
        rounds.append(time_round(input_directory))
    min_seconds = {label: min(timings[label] for timings in rounds) for label in rounds[0]}

    speedup = min_seconds["DuckDB"] / min_seconds["ingest"]
    filtered_ratio = min_seconds["50 subreddits"] / min_seconds["decompression"]
    malformed_ratio = min_seconds["malformed"] / min_seconds["ingest"]
    suffixes = {
        "ingest": f"  {speedup:.2f} times DuckDB's speed",
        "50 subreddits": f"  {filtered_ratio:.2f} times as long as decompression",
        "malformed": f"  {malformed_ratio:.2f} times as long as the clean file",
        "small files": f"  {SMALL_FILE_COUNT:,} files",
    }
    print(f"Best of {round_count}")
    for label, seconds in min_seconds.items():
        print_timing(label, seconds, suffixes.get(label, ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_200_000, help="lines in each large dump")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each command")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep and reuse the inputs here")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch_name:
        input_directory = (arguments.keep or Path(scratch_name)) / f"wide-{arguments.lines}"
        if not input_directory.exists():
            input_directory.parent.mkdir(parents=True, exist_ok=True)
            # Write in a subprocess, because every timed command inherits this one's peak memory.
            with ProcessPoolExecutor(1) as executor:
                executor.submit(write_inputs, input_directory, arguments.lines).result()
        size_bytes = (input_directory / "clean.zst").stat().st_size
        print(f"{arguments.lines:,} comments, {size_bytes / 1e6:,.0f} MB on disk")
        run_benchmark(input_directory, arguments.rounds)


if __name__ == "__main__":
    main()
