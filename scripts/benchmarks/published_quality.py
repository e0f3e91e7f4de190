"""Compare nDCG@10 of a published atlas and its private snapshot, on users held out of the build.

.venv/bin/python scripts/benchmarks/published_quality.py ACTIVITY
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import subatlas

NEWCOMER_FRACTION = 0.2
TEST_FRACTION = 0.2
MAX_LIKE_COUNT = 1000
LIST_LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


def measure_ndcg(client: subatlas.Local, newcomer_activity: pd.DataFrame, model: str) -> float:
    """Return the mean nDCG@10 of `model` over the authors in `newcomer_activity`.

    An author's rows with `is_test` set are the ground truth, and the others are the query. A test
    subreddit that `client` does not know counts as a miss.
    """
    user_ndcgs = []
    for _, rows in newcomer_activity.groupby("author"):
        relevant = set(rows["subreddit"][rows["is_test"]])
        likes = rows[~rows["is_test"]].set_index("subreddit")["count"].nlargest(MAX_LIKE_COUNT)
        if not relevant or likes.empty:
            continue
        try:
            results = client.recommend_for(
                likes, k=LIST_LENGTH, model=model, include_adult=True, include_sensitive=True
            )
            hit_mask = results["subreddit"].isin(relevant).to_numpy()
        except subatlas.UnknownName:
            hit_mask = np.zeros(0, bool)
        dcg = hit_mask @ DISCOUNTS[: len(hit_mask)]
        user_ndcgs.append(dcg / DISCOUNTS[: len(relevant)].sum())
    return float(np.mean(user_ndcgs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("activity", type=Path, help="CSV with author, subreddit and count")
    parser.add_argument("--data", type=Path, help="keep and reuse the build in this directory")
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    activity = pd.read_csv(arguments.activity, dtype={"subreddit": str}, keep_default_na=False)
    user_indices, user_names = pd.factorize(activity["author"])
    newcomer_mask = (rng.random(len(user_names)) < NEWCOMER_FRACTION)[user_indices]
    test_mask = rng.random(newcomer_mask.sum()) < TEST_FRACTION
    newcomer_activity = activity[newcomer_mask].assign(is_test=test_mask)

    with TemporaryDirectory() as scratch_name:
        data_directory = arguments.data or Path(scratch_name, "data")
        if not data_directory.exists():
            subatlas.ingest(activity[~newcomer_mask], data_directory)
            subatlas.build(data_directory, only=["hybrid", "jaccard"])
        private = subatlas.open(data_directory)
        published = private.publish(Path(scratch_name, "published"))
        assert published is not None  # None only with `site_only`.
        for model in ("hybrid", "jaccard"):
            private_ndcg = measure_ndcg(private, newcomer_activity, model)
            published_ndcg = measure_ndcg(published, newcomer_activity, model)
            print(
                f"{model}: private {private_ndcg:.4f}, published {published_ndcg:.4f} "
                f"({published_ndcg / private_ndcg:.1%})"
            )


if __name__ == "__main__":
    main()
