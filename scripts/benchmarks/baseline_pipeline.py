"""The baseline of `pipeline.py`: recommend from a dump with the usual Python libraries.

It uses pandas, NetworkX, scikit-learn, gensim and implicit, and writes `recommendations.csv`, the
reply graph (`replies.npz`) and the time of each stage (`seconds.json`).
"""

import argparse
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import networkx as nx  # type: ignore[import-untyped]
import numpy as np
import pandas as pd
from baseline_als import fit_als
from baseline_ingest import LONG_WINDOW_OPTIONS, zstd
from gensim.models import Word2Vec
from scipy.sparse import csr_array, save_npz, triu
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from subatlas.models.text import tfidf, word_vectors
from subatlas.settings import Settings

KEYWORD_COUNT = 25
RECOMMENDATION_COUNT = 10
TOKEN_PATTERN = r"\b[^\W\d_]{3,}\b"  # Three or more letters.

seconds_by_stage: dict[str, float] = {}


@contextmanager
def time_stage(name: str) -> Iterator[None]:
    """Record the wall time of the `with` block in `seconds_by_stage[name]`."""
    start_time = time.perf_counter()
    yield
    seconds_by_stage[name] = time.perf_counter() - start_time


def get_text(comment: dict[str, Any]) -> str:
    return "" if comment.get("_meta", {}).get("was_deleted_later") else comment["body"]


def read_comments(dump_path: Path) -> list[tuple[str, ...]]:
    """Return (id, parent_id, author, subreddit, text) for each comment that subatlas would use."""
    ignored_authors = {"[deleted]", "AutoModerator", *Settings().bots}
    with zstd.open(dump_path, "rt", options=LONG_WINDOW_OPTIONS, encoding="utf-8") as lines:
        return [
            (row["id"], row["parent_id"], row["author"], row["subreddit"], get_text(row))
            for row in map(json.loads, lines)
            if row["author"] not in ignored_authors and not row["subreddit"].startswith("u_")
        ]


def count_pairs(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Return a matrix of `shape` that counts the occurrences of each (row, column) pair."""
    coordinates = (rows.astype(np.int32), columns.astype(np.int32))
    return csr_array((np.ones(len(rows), np.float32), coordinates), shape)


def build_reply_graph(
    comments: pd.DataFrame, user_indices: np.ndarray, user_count: int
) -> csr_array:
    """Return symmetric reply counts of shape (user_count, user_count), without self-replies."""
    parent_rows = pd.Index("t1_" + comments["id"]).get_indexer(pd.Index(comments["parent_id"]))
    reply_mask = (parent_rows >= 0) & (user_indices[parent_rows] != user_indices)
    reply_counts = count_pairs(
        user_indices[reply_mask], user_indices[parent_rows[reply_mask]], (user_count, user_count)
    )
    return reply_counts + reply_counts.T


def time_graph_algorithms(reply_counts: csr_array) -> None:
    """Time NetworkX's PageRank, degree and community detection on the unweighted reply graph."""
    with time_stage("NetworkX graph"):
        graph = nx.empty_graph(reply_counts.shape[0])
        edges = triu(reply_counts, format="coo")
        graph.add_edges_from(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
    with time_stage("PageRank"):
        nx.pagerank(graph, weight=None)
    with time_stage("degree"):
        dict(graph.degree)
    with time_stage("Louvain"):
        nx.community.louvain_communities(graph, seed=0)
    with time_stage("label propagation"):
        list(nx.community.fast_label_propagation_communities(graph, seed=0))


def extract_keywords(comment_words: csr_array, group_indices: np.ndarray) -> list[np.ndarray]:
    """Return the `KEYWORD_COUNT` word indices with the highest TF-IDF for each group.

    `group_indices` holds each comment's user or subreddit. Summing the rows of `comment_words` by
    group lets users and subreddits share one tokenisation.
    """
    comment_count = len(group_indices)
    shape = (group_indices.max() + 1, comment_count)
    group_comments = count_pairs(group_indices, np.arange(comment_count), shape)
    weights = TfidfTransformer(sublinear_tf=True).fit_transform(group_comments @ comment_words)
    return [
        weights.indices[start:stop][np.argsort(-weights.data[start:stop])[:KEYWORD_COUNT]]
        for start, stop in pairwise(weights.indptr)
    ]


def train_word2vec(texts: pd.Series, vectorizer: CountVectorizer) -> Word2Vec:
    """Train with subatlas's token limit, epochs and dimensions, and gensim's default threads."""
    tokenize = vectorizer.build_analyzer()
    max_token_count = Settings().word2vec_tokens
    sentences = []
    token_count = 0
    for text in texts:
        sentences.append([word for word in tokenize(text) if word in vectorizer.vocabulary_])
        token_count += len(sentences[-1])
        if token_count >= max_token_count:
            break
    epoch_count = word_vectors.TARGET_TRAINING_TOKEN_COUNT // token_count
    epoch_count = int(
        np.clip(epoch_count, word_vectors.MIN_EPOCH_COUNT, word_vectors.MAX_EPOCH_COUNT)
    )
    return Word2Vec(
        sentences, vector_size=word_vectors.DIMENSION_COUNT, min_count=1, epochs=epoch_count
    )


def run_pipeline(dump_path: Path, output_directory: Path) -> None:
    """Run and time every stage on `dump_path`, and write the results to `output_directory`."""
    with time_stage("json.loads loop"):
        rows = read_comments(dump_path)
    with time_stage("pandas"):
        comments = pd.DataFrame(rows, columns=["id", "parent_id", "author", "subreddit", "body"])
        del rows
        comments = comments.drop_duplicates("id")
        user_indices, user_names = pd.factorize(comments["author"])
        subreddit_indices, subreddit_names = pd.factorize(comments["subreddit"])
        shape = (len(user_names), len(subreddit_names))
        user_subreddits = count_pairs(user_indices, subreddit_indices, shape)
        reply_counts = build_reply_graph(comments, user_indices, len(user_names))
    time_graph_algorithms(reply_counts)
    with time_stage("TF-IDF keywords"):
        vectorizer = CountVectorizer(
            token_pattern=TOKEN_PATTERN,
            stop_words="english",
            max_features=tfidf.MAX_VOCABULARY_SIZE,
            dtype=np.float32,
        )
        comment_words = vectorizer.fit_transform(comments["body"])
        extract_keywords(comment_words, user_indices)
        extract_keywords(comment_words, subreddit_indices)
    with time_stage("word2vec"):
        train_word2vec(comments["body"], vectorizer)
    with time_stage("ALS"):
        model, confidence = fit_als(user_subreddits)
    with time_stage("batch recommend"):
        top_indices, scores = model.recommend(
            np.arange(len(user_names)), confidence, N=RECOMMENDATION_COUNT
        )
    with time_stage("CSV"):
        columns = {
            "user": user_names.repeat(top_indices.shape[1]),
            "subreddit": subreddit_names[top_indices.ravel()],
            "score": scores.ravel(),
        }
        pd.DataFrame(columns).to_csv(output_directory / "recommendations.csv", index=False)
    save_npz(output_directory / "replies.npz", reply_counts, compressed=False)
    (output_directory / "seconds.json").write_text(json.dumps(seconds_by_stage))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path, help="a .zst file of JSON lines")
    parser.add_argument("directory", type=Path, help="an existing directory for the output")
    arguments = parser.parse_args()
    run_pipeline(arguments.dump, arguments.directory)


if __name__ == "__main__":
    main()
