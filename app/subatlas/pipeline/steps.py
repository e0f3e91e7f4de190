"""The table of build steps, which `build`, `update`, `--only` and the resource checks all read.

To add a step, add a `BuildStep` to `BUILD_STEPS` and its name to `choices.STEP_NAMES`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from subatlas.choices import MethodName
from subatlas.models.embeddings import EMBEDDINGS
from subatlas.models.embeddings.layout import build_map_layout
from subatlas.models.overlap_table import OverlapTable
from subatlas.models.recommenders import load_recommender_class
from subatlas.models.safety.inference import train_flags
from subatlas.models.text.encoder_source import check_text_encoder
from subatlas.models.text.subreddit_vectors import refresh_text_vectors, train_text_vectors
from subatlas.models.text.training import train_text
from subatlas.models.topics import TopicIndex, train_topics
from subatlas.models.training import TrainingData
from subatlas.pipeline.context import BuildContext
from subatlas.pipeline.reply_tree import build_comments_section
from subatlas.settings import Settings
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.schema import Section
from subatlas.snapshot.sections import Cooccurrence, Replies
from subatlas_loaders.common.errors import SubatlasError


@dataclass(frozen=True)
class BuildStep:
    """One step of a build. The sections that it writes are named `name` or `name.SUFFIX`."""

    name: str
    run: Callable[[BuildContext], Iterable[Section]]
    """Computes the sections. It raises `Unsupported` if the data is insufficient."""
    requires: tuple[str, ...] = ()
    """The earlier steps that `--only` adds for this one."""
    refresh: Callable[[TrainingData, Snapshot], Iterable[Section]] | None = None
    """For `update`: recomputes sections, given the previous snapshot. The others are reused."""
    check_settings: Callable[[Settings], None] | None = None
    """Runs before the first step, and raises `SubatlasError` for a setting that `run` rejects."""
    memory_bytes_per_record: int = 0
    """Peak memory, as measured on 350 million records. 0 if it does not grow with them."""
    disk_bytes_per_record: int = 0
    """Additional disk space, measured likewise."""
    needs_users: bool = False
    """True if the step cannot run on an overlap table."""
    reads_text: bool = False
    """True if the step needs a corpus that was opened with `reads_text`."""
    is_optional: bool = True
    """False if the step runs regardless of `--skip` and `--only`."""


def _sum_replies(context: BuildContext) -> Iterable[Section]:
    return [Replies(context.corpus.sum_replies())]


def _train_flags(context: BuildContext) -> Iterable[Section]:
    return train_flags(context.training_data, context.get_reddit_flags()).list_sections()


def _count_cooccurrence(context: BuildContext) -> Iterable[Section]:
    if isinstance(context.source, OverlapTable):
        return [Cooccurrence(context.source.shared_user_counts, None)]
    return context.graph_runner.count_cooccurrence()


def _refresh_topics(training_data: TrainingData, previous: Snapshot) -> Iterable[Section]:
    return train_topics(training_data) if previous.has_section(TopicIndex) else ()


def _train_embedding(method: MethodName, context: BuildContext) -> Iterable[Section]:
    return EMBEDDINGS[method].train(context.training_data)


def _train_recommender(model: str, context: BuildContext) -> Iterable[Section]:
    return load_recommender_class(model).train(context.training_data)


def _refresh_recommender(
    model: str, training_data: TrainingData, previous: Snapshot
) -> Iterable[Section]:
    if model in previous.unavailable:
        return ()
    return load_recommender_class(model).refresh_sections(training_data, previous)


def _check_word_vectors(settings: Settings) -> None:
    """Raise `SubatlasError` if `settings.word_vectors` is set and does not exist."""
    if settings.word_vectors and not settings.word_vectors.expanduser().exists():
        raise SubatlasError(
            f"Cannot read word vectors from {settings.word_vectors}: the file does not exist. "
            "Set word_vectors to a word2vec (text or .bin) or GloVe text file, or unset it."
        )


def _check_hybrid_without(settings: Settings) -> None:
    """Raise `SubatlasError` if `settings.hybrid_without` names an unknown feature group."""
    if not settings.hybrid_without:
        return
    # Imported late, since the hybrid model is slow to import.
    from subatlas.models.recommenders.hybrid.features import FEATURE_GROUPS

    groups = dict.fromkeys(filter(None, FEATURE_GROUPS.values()))
    if unknown_groups := [name for name in settings.hybrid_without if name not in groups]:
        raise SubatlasError(f"hybrid_without takes {', '.join(groups)}; not {unknown_groups[0]}.")


_STEPS_IN_ORDER = (
    BuildStep(
        "replies",
        _sum_replies,
        memory_bytes_per_record=16,
        disk_bytes_per_record=43,
        needs_users=True,
        reads_text=True,
    ),
    BuildStep(
        "encoder",
        lambda context: train_text_vectors(context.training_data),
        refresh=refresh_text_vectors,
        check_settings=check_text_encoder,
    ),
    # `update` recomputes the flags itself, since it merges them with the previous ones.
    BuildStep("flags", _train_flags, is_optional=False),
    BuildStep(
        "comments",
        lambda context: [build_comments_section(context.corpus)],
        memory_bytes_per_record=37,
        disk_bytes_per_record=25,
        needs_users=True,
        reads_text=True,
    ),
    BuildStep(
        "users",
        lambda context: context.graph_runner.score_users(),
        requires=("replies",),
        memory_bytes_per_record=19,
        disk_bytes_per_record=2,
        needs_users=True,
    ),
    BuildStep("cooccurrence", _count_cooccurrence),
    BuildStep(
        "text",
        lambda context: train_text(context.training_data, context.corpus),
        check_settings=_check_word_vectors,
        memory_bytes_per_record=16,
        disk_bytes_per_record=7,
        needs_users=True,
        reads_text=True,
    ),
    BuildStep(
        "topics",
        lambda context: train_topics(context.training_data),
        requires=("encoder",),
        refresh=_refresh_topics,
    ),
    BuildStep("svd", partial(_train_embedding, "svd"), requires=("topics",)),
    BuildStep("explicit", partial(_train_embedding, "explicit"), requires=("cooccurrence",)),
    BuildStep("pca", partial(_train_embedding, "pca"), requires=("cooccurrence",)),
    BuildStep("glove", partial(_train_embedding, "glove"), requires=("cooccurrence",)),
    BuildStep(
        "map", lambda context: build_map_layout(context.training_data), requires=("svd", "topics")
    ),
    BuildStep(
        "hybrid",
        partial(_train_recommender, "hybrid"),
        refresh=partial(_refresh_recommender, "hybrid"),
        check_settings=_check_hybrid_without,
    ),
    BuildStep(
        "popularity",
        partial(_train_recommender, "popularity"),
        refresh=partial(_refresh_recommender, "popularity"),
    ),
    BuildStep(
        "jaccard",
        partial(_train_recommender, "jaccard"),
        refresh=partial(_refresh_recommender, "jaccard"),
    ),
    BuildStep(
        "knn",
        partial(_train_recommender, "knn"),
        refresh=partial(_refresh_recommender, "knn"),
        disk_bytes_per_record=2,
        needs_users=True,
    ),
    BuildStep(
        "network",
        partial(_train_recommender, "network"),
        requires=("text", "users"),
        refresh=partial(_refresh_recommender, "network"),
        needs_users=True,
    ),
)

BUILD_STEPS = {build_step.name: build_step for build_step in _STEPS_IN_ORDER}
"""By name, in execution order: a step may open the sections of the steps before it."""
