"""Count how topic search classifies labelled phrases, and print each phrase's results.

.venv/bin/python scripts/benchmarks/distress.py DATA PHRASES
"""

import argparse
from collections import Counter
from pathlib import Path

from subatlas.models.text.encoder import open_text_encoder
from subatlas.query.atlas import Atlas
from subatlas.query.requests import TopicRequest
from subatlas.snapshot.repository import SnapshotRepository


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a data directory")
    parser.add_argument("phrases", type=Path, help="lines of a label, a tab and a phrase")
    arguments = parser.parse_args()

    atlas = Atlas(SnapshotRepository(arguments.data).get_current())
    encoder = open_text_encoder(atlas.snapshot)
    counts: Counter[tuple[str, str]] = Counter()
    for line in arguments.phrases.read_text().splitlines():
        label, phrase = line.split("\t")
        request = TopicRequest(q=phrase)
        query_vector = encoder.encode_query(phrase) if encoder else None
        scope = atlas.visibility.compute_search_scope(request, phrase, query_vector)
        outcome = "seeks help" if len(scope.support_rows) else "ordinary"
        outcome = "resembles distress" if scope.is_ambiguous else outcome
        counts[label, outcome] += 1
        names = " ".join(row["subreddit"] for row in atlas.search_topic(request)["results"])
        print(label, outcome, phrase, names, sep="\t")
    for (label, outcome), count in sorted(counts.items()):
        print(f"{label}, {outcome}: {count}")


if __name__ == "__main__":
    main()
