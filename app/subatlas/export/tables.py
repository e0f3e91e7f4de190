"""The exported tables, each as an iterator of Polars data frames with the same columns.

Forgotten users and absent subreddits (see `query.visibility`) are omitted. A table with user data
raises `Unsupported`, on the first iteration, if the snapshot has subreddit data only.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from subatlas.arrays import NO_INDEX, Indices, Mask, get_entry_rows
from subatlas.kernels import map_in_threads
from subatlas.models.embeddings.layout import MapLayout
from subatlas.query.atlas import Atlas
from subatlas.query.requests import RecommendationOptions
from subatlas.snapshot.sections import (
    USER_SCORES,
    Activity,
    Comments,
    Cooccurrence,
    Subreddits,
    UserScoreArrays,
)
from subatlas.snapshot.vocabulary import Vocabulary
from subatlas_loaders.common.progress import log, report_step

ROWS_PER_BATCH = 1_000_000
USERS_PER_TASK = 250
MAX_USERS_PER_BATCH = 20_000


def iter_user_batches(atlas: Atlas) -> Iterator[pl.DataFrame]:
    """Yield each user's graph scores. The column `estimated` names any approximate scores."""
    section = atlas.snapshot.open_section(UserScoreArrays)
    score_columns = {score_name: section.get_scores(score_name) for score_name in USER_SCORES}
    table = pl.DataFrame({"user": atlas.snapshot.users.get_names(), **score_columns})
    if estimated_names := section.list_estimated():
        table = table.with_columns(estimated=pl.lit(" ".join(estimated_names)))
    yield table.filter(~atlas.visibility.forgotten_users.compute_user_mask())


def iter_subreddit_batches(atlas: Atlas) -> Iterator[pl.DataFrame]:
    """Yield each subreddit's counts, flags and keywords, and its map position if there is a map."""
    snapshot = atlas.snapshot
    section = snapshot.open_section(Subreddits)
    # A timestamp of 0 means unknown.
    last_active_dates = pl.from_epoch(pl.Series(section.last_active).replace(0, None)).dt.date()
    keywords = [
        " ".join(atlas.profiles.get_subreddit_keywords(index))
        for index in range(len(snapshot.subreddits))
    ]
    table = pl.DataFrame(
        {
            "subreddit": snapshot.subreddits.get_names(),
            "users": snapshot.user_counts,
            "comments": section.comment_counts,
            "last_active": last_active_dates,
            "adult": atlas.visibility.adult_mask,
            "sensitive": atlas.visibility.sensitive_mask,
            "keywords": keywords,
        }
    )
    if snapshot.manifest.overlap_source:  # An overlap table has no comment counts.
        table = table.with_columns(comments=pl.lit(None, pl.Int64))
    if snapshot.has_section(MapLayout):
        # The map covers only the first `len(layout.xy)` subreddits; the others get nulls.
        layout = snapshot.open_section(MapLayout)
        map_table = pl.DataFrame(layout.coordinates, schema=["x", "y"], orient="row").with_columns(
            subreddit=table["subreddit"].head(len(layout.coordinates)),
            cluster=layout.cluster_labels,
        )
        table = table.join(map_table, on="subreddit", how="left", maintain_order="left")
    table = table.with_columns(crude=atlas.visibility.crude_mask)
    yield table.filter(~atlas.visibility.absent_mask)


def iter_activity_batches(atlas: Atlas) -> Iterator[pl.DataFrame]:
    """Yield `author, subreddit, count` rows: a count table that `ingest` can read."""
    snapshot = atlas.snapshot
    user_subreddits = snapshot.open_section(Activity).counts
    user_mask = ~atlas.visibility.forgotten_users.compute_user_mask()
    subreddit_mask = ~atlas.visibility.absent_mask
    user_subreddits = _mask_matrix(user_subreddits, user_mask, subreddit_mask)
    yield from _iter_matrix_batches(
        user_subreddits, ("author", "subreddit", "count"), snapshot.users, snapshot.subreddits
    )


def iter_reply_batches(atlas: Atlas) -> Iterator[pl.DataFrame]:
    """Yield `author, parent_author, subreddit, created_utc`: a row for each reply in the store."""
    from subatlas.studies.replies import open_replies

    with open_replies(atlas) as reader:
        if not reader.has_ids:
            log.info("The data has no individual comments with ids, so it has no replies.")
        user_names = pl.Series(reader.users.get_names(), dtype=pl.String)
        for replies in reader.iter_batches():
            yield replies.select(
                author=user_names.gather(replies["user_row"]),
                parent_author=user_names.gather(replies["user_row_parent"]),
                subreddit=reader.subreddit_names.gather(replies["subreddit_row"]),
                created_utc=pl.col("time").cast(pl.Int64),
            ).sort("created_utc", "author", "parent_author", "subreddit")


def iter_cooccurrence_batches(atlas: Atlas) -> Iterator[pl.DataFrame]:
    """Yield `subreddit, other, users` rows: each pair's shared user count, in both orders."""
    section = atlas.snapshot.open_section(Cooccurrence)
    if section.min_comments:
        log.info(
            f"This table counts only users with {section.min_comments} or more comments in both "
            "subreddits. `similar` and `overlap` count all users."
        )
    subreddit_mask = ~atlas.visibility.absent_mask
    shared_user_counts = _mask_matrix(section.shared_user_counts, subreddit_mask, subreddit_mask)
    vocabulary = atlas.snapshot.subreddits
    yield from _iter_matrix_batches(
        shared_user_counts, ("subreddit", "other", "users"), vocabulary, vocabulary
    )


def iter_comment_batches(atlas: Atlas) -> Iterator[pl.DataFrame]:
    """Yield each comment's ids, author, subreddit and scores in the reply graph.

    `user` is null for a deleted author, and `parent_id` if the parent is not in the table.
    """
    snapshot = atlas.snapshot
    section = snapshot.open_section(Comments)
    # The author index -1 means no author, and selects the trailing null.
    author_names = pl.Series([*snapshot.users.get_names(), None])
    subreddit_names = pl.Series(snapshot.subreddits.get_names())
    visibility = atlas.visibility
    excluded_mask = (
        visibility.forgotten_users.compute_comment_mask()
        | visibility.absent_mask[section.subreddit]
    )
    exported_indices = np.flatnonzero(~excluded_mask)
    for batch_slice in _iter_batch_slices(len(exported_indices)):
        comment_indices = exported_indices[batch_slice]
        parent_indices = section.parent[comment_indices]
        no_parent_mask = pl.Series((parent_indices == NO_INDEX) | excluded_mask[parent_indices])
        parent_ids = pl.Series(section.id[parent_indices]).cast(pl.String)
        yield pl.DataFrame(
            {
                "id": pl.Series(section.id[comment_indices]).cast(pl.String),
                "parent_id": parent_ids.set(no_parent_mask, None),
                "user": author_names.gather(section.author[comment_indices]),
                "subreddit": subreddit_names.gather(section.subreddit[comment_indices]),
                "degree": section.degree[comment_indices],
                "pagerank": section.pagerank[comment_indices],
            }
        )


def iter_recommendation_batches(
    atlas: Atlas, request: RecommendationOptions
) -> Iterator[pl.DataFrame]:
    """Yield `user, rank, subreddit, score` rows: every user's recommendations for `request`.

    Ranks start at `request.offset + 1`. A filler (a popular subreddit that pads a list) scores 0.
    """
    user_names = pl.Series(atlas.snapshot.users.get_names(), dtype=pl.String)
    subreddit_names = pl.Series(atlas.snapshot.subreddits.get_names(), dtype=pl.String)
    exported_indices = np.flatnonzero(~atlas.visibility.forgotten_users.compute_user_mask())
    resolved_options = atlas.recommendations.resolve_options(request)
    atlas.recommendations.get_recommender(request.model)  # Load it once here, not in each thread.

    def recommend_for_users(user_indices: Indices) -> pl.DataFrame:
        rankings = list(atlas.recommendations.iter_user_rankings(user_indices, resolved_options))
        list_lengths = np.array([len(ranking.scores) for ranking in rankings], int)
        # The leading empty arrays make the concatenation valid when there are no users.
        subreddit_indices = np.concatenate(
            [np.zeros(0, int), *(ranking.subreddits for ranking in rankings)]
        )
        scores = np.concatenate([np.zeros(0), *(ranking.scores for ranking in rankings)])
        list_starts = list_lengths.cumsum() - list_lengths
        positions_in_list = np.arange(len(subreddit_indices)) - list_starts.repeat(list_lengths)
        return pl.DataFrame(
            {
                "user": user_names.gather(user_indices.repeat(list_lengths)),
                "rank": positions_in_list + request.offset + 1,
                "subreddit": subreddit_names.gather(subreddit_indices),
                "score": scores.astype(np.float32),
            }
        )

    # Submit one batch at a time, so that results do not accumulate in memory behind a slow writer.
    batch_size = min(ROWS_PER_BATCH // (request.offset + request.k), MAX_USERS_PER_BATCH)
    with report_step("Recommending", total=len(exported_indices)) as advance_progress:
        for batch in _split_indices(exported_indices, batch_size):
            yield pl.concat(
                map_in_threads(recommend_for_users, _split_indices(batch, USERS_PER_TASK))
            )
            advance_progress(len(batch))


def _split_indices(indices: Indices, chunk_size: int) -> list[Indices]:
    """Split `indices` into chunks of at most `chunk_size`. An empty array gives one empty chunk."""
    return np.split(indices, range(chunk_size, len(indices), chunk_size))


def _mask_matrix(matrix: csr_array, row_mask: Mask, column_mask: Mask) -> csr_array:
    """Return `matrix`, in the same shape, with only the entries that both masks select."""
    masked = csr_array(matrix * row_mask[:, None] * column_mask)
    masked.eliminate_zeros()
    return masked


def _iter_matrix_batches(
    matrix: csr_array,
    header: tuple[str, str, str],
    row_vocabulary: Vocabulary,
    column_vocabulary: Vocabulary,
) -> Iterator[pl.DataFrame]:
    """Yield the entries of `matrix` as (row name, column name, value), titled by `header`."""
    row_names = pl.Series(row_vocabulary.get_names())
    column_names = pl.Series(column_vocabulary.get_names())
    row_indices = get_entry_rows(matrix)
    for entry_slice in _iter_batch_slices(matrix.nnz):
        table_columns = (
            row_names.gather(row_indices[entry_slice]),
            column_names.gather(matrix.indices[entry_slice]),
            matrix.data[entry_slice],
        )
        yield pl.DataFrame(dict(zip(header, table_columns, strict=True)))


def _iter_batch_slices(row_count: int) -> Iterator[slice]:
    """Yield slices of `ROWS_PER_BATCH` that cover `row_count` rows, and report progress.

    There is always at least one slice, so that an empty table is written with its header.
    """
    with report_step("Writing", total=row_count) as advance_progress:
        for start in range(0, max(row_count, 1), ROWS_PER_BATCH):
            yield slice(start, start + ROWS_PER_BATCH)
            advance_progress(ROWS_PER_BATCH)
