"""Converting a snapshot of format 1 to the current format.

Data and subreddit vectors are copied. The recommenders are retrained from the stored activity.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from subatlas.arrays import count_row_nonzeros
from subatlas.choices import ModelName
from subatlas.models.embeddings import community2vec
from subatlas.models.embeddings.clusters import build_neighbour_graph, compute_typicality
from subatlas.models.embeddings.layout import MapConfig, MapLayout
from subatlas.models.embeddings.svd import SvdConfig, SvdModel, build_svd_model
from subatlas.models.recommenders import load_recommender_class
from subatlas.models.safety.inference import RedditFlags, train_flags
from subatlas.models.text.keywords import KeywordModel, TextConfig, UserKeywords
from subatlas.models.topics import train_topics
from subatlas.models.training import TrainingData, UserHistory
from subatlas.pipeline.splits import generate_training_splits
from subatlas.settings import Settings
from subatlas.snapshot import sections
from subatlas.snapshot.files import CSR_COMPONENTS
from subatlas.snapshot.manifest import FORMAT, Manifest
from subatlas.snapshot.schema import Section
from subatlas.snapshot.writer import SnapshotWriter

FORMAT_1_VERSION = "0.1.0"
FORMAT_1_COMMENTS_PER_SUBREDDIT = 500


class Format1Reader:
    """Reads the arrays of the format 1 snapshot in `directory`, whose JSON is `manifest`.

    Arrays are named by their path without `.npy`. Raises `ValueError` if a file has the wrong size.
    """

    def __init__(self, directory: Path, manifest: dict[str, Any]) -> None:
        self._directory = directory
        self.metadata = manifest["facts"]
        self.unavailable = {
            step: reason for step, reason in manifest["unavailable"].items() if step != "lists"
        }
        for name, expected_size in manifest["file_sizes"].items():
            size = (directory / name).stat().st_size
            if size != expected_size:
                raise ValueError(f"{name} has {size:,} bytes instead of {expected_size:,}")

    def has_step(self, step_name: str) -> bool:
        return step_name not in self.unavailable

    def load_array(self, name: str) -> NDArray[Any]:
        return np.asarray(np.load(self._directory / f"{name}.npy", mmap_mode="r"))

    def load_matrix(self, name: str) -> csr_array:
        *components, shape = (self.load_array(f"{name}.{suffix}") for suffix in CSR_COMPONENTS)
        matrix = csr_array(tuple(components), tuple(shape))
        matrix.check_format()  # The format has no checksums, and a bad index would crash SciPy.
        return matrix


def convert_format_1(
    source_directory: Path, manifest: dict[str, Any], output_directory: Path
) -> None:
    """Write the new sections, and then the new manifest. The two directories may be the same."""
    reader = Format1Reader(source_directory, manifest)
    writer = SnapshotWriter(output_directory)
    recorded_settings = {
        name: value for name, value in manifest["settings"].items() if name in Settings.model_fields
    }
    settings = Settings.model_construct(**recorded_settings)
    for section in _convert_data_sections(reader, settings):
        writer.add_section(section)

    history = UserHistory(writer.open_section(sections.Activity).to_weighted_matrix())
    training_data = TrainingData(writer, history, generate_training_splits, settings)
    for section in chain(train_topics(training_data), _convert_embeddings(reader, training_data)):
        writer.add_section(section)
    flags, topics, _ = train_flags(training_data, RedditFlags.create_empty(len(writer.subreddits)))
    # The stored mask includes Reddit's own flags, which the snapshot no longer has.
    writer.add_section(replace(flags, adult_mask=reader.load_array("adult/adult")))
    writer.add_section(topics)
    for model in get_args(ModelName):
        if reader.has_step(model) and history.activity.nnz:
            for section in load_recommender_class(model).train(training_data):
                writer.add_section(section)

    fields = {key: value for key, value in manifest.items() if key not in ("facts", "file_sizes")}
    fields |= {"format": FORMAT, "version": FORMAT_1_VERSION, "unavailable": reader.unavailable}
    writer.write_manifest(Manifest.model_validate(fields))


def _convert_data_sections(reader: Format1Reader, settings: Settings) -> Iterator[Section]:
    """Yield the sections that describe the input data, and the keyword sections."""
    subreddit_names = reader.load_array("subreddits/names")
    last_active = np.zeros(len(subreddit_names), np.uint32)
    if reader.has_step("comments"):
        columns = {
            name: reader.load_array(f"comments/{name}")
            for name in sections.Comments.get_schema().arrays
        }
        columns["created_utc"] = sections.to_timestamps(columns["created_utc"])
        np.maximum.at(last_active, columns["subreddit"], columns["created_utc"])
        yield sections.Comments(**columns)
    yield sections.Subreddits(
        names=subreddit_names,
        user_counts=count_row_nonzeros(reader.load_matrix("subreddits/users")).astype(np.int32),
        comment_counts=reader.load_array("subreddits/comments"),
        last_active=last_active,
    )
    yield sections.UserNames(reader.load_array("users/names"))
    yield sections.Activity(
        counts=reader.load_matrix("users/counts"),
        submissions=reader.load_matrix("users/submissions"),
        karma=reader.load_array("users/subreddits.data") if settings.weight_by == "score" else None,
    )
    yield sections.Replies(reader.load_matrix("users/replies"))
    scores = {name: reader.load_array(f"users/{name}") for name in sections.USER_SCORES}
    yield sections.UserScoreArrays(**scores, sampling=reader.metadata["users"])
    yield sections.Cooccurrence(
        reader.load_matrix("subreddits/cooccurrence"), settings.cooccurrence_min_comments
    )
    if reader.has_step("text"):
        yield KeywordModel(
            words=reader.load_array("text/words"),
            idf=reader.load_array("text/rarity"),
            vectors=reader.load_array("text/word_vectors"),
            keywords=reader.load_array("text/subreddit_keywords"),
            sampled_keywords=reader.load_array("text/sampled_keywords"),
            tombstones_applied=0,
            config=TextConfig(comments_per_subreddit=FORMAT_1_COMMENTS_PER_SUBREDDIT),
        )
        yield UserKeywords(reader.load_array("text/user_keywords"))


def _convert_embeddings(reader: Format1Reader, training_data: TrainingData) -> Iterator[Section]:
    """Yield the vector and map sections. The caller must write each before asking for the next."""
    snapshot = training_data.snapshot
    subreddit_count = len(snapshot.subreddits)
    if reader.has_step("svd"):
        min_user_count = reader.metadata["svd"]["min_users"]
        vectors = reader.load_array("svd/vectors")
        yield build_svd_model(vectors, training_data, min_user_count, SvdConfig())
    if reader.has_step("map"):
        labels = reader.load_array("map/cluster")
        graph = build_neighbour_graph(snapshot.open_section(SvdModel).neighbour_scores, len(labels))
        typicality = compute_typicality(graph, labels, snapshot.user_counts)
        yield MapLayout(reader.load_array("map/xy"), labels, typicality, None, MapConfig())
    for embedding_class in (
        community2vec.ExplicitEmbedding,
        community2vec.PcaEmbedding,
        community2vec.GloveEmbedding,
    ):
        method = embedding_class.method
        if reader.has_step(method):
            # Format 1 stored rows only for the subreddits that the array `placed` selects.
            vectors = community2vec.scatter_rows(
                reader.load_array(f"{method}/vectors"),
                reader.load_array(f"{method}/placed"),
                subreddit_count,
            )
            window = reader.metadata[method].get("window", (1, subreddit_count))
            config = community2vec.Community2vecConfig()
            yield embedding_class.section_class(vectors, vectors.shape[1], window, config)
