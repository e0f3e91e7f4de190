"""Reading snapshots of format 2, which differs from format 3 only in its stored names.

The manifest is translated in memory on every open. No file changes, so a read-only directory works.
"""

from typing import Any

MANIFEST_KEYS: dict[str, str | None] = {
    "repeats": "duplicate_count",
    "filters/without_users": "excluded_user_count",
    "filters/without_users_check": "excluded_users_checksum",
}
"""New key names, by the old key's path from the root of the manifest."""

LAYOUT_KEYS: dict[str, str | None] = {
    "holds": "value_axis",
    "cells_of": "entries_of",
    "missing": "fill_value",
}

ARRAY_NAMES = {
    "subreddits/users": "user_counts",
    "subreddits/comments": "comment_counts",
    "cooccurrence/regulars": "shared_user_counts",
    "jaccard/nearest": "similarities",
    "knn/lengths": "user_norms",
    "network/inverse_lengths": "inverse_user_norms",
    "hybrid.tail/audiences": "subreddit_norms",
    "hybrid/ceilings": "feature_upper_bounds",
    "flags/adult": "adult_mask",
    "flags/sensitive": "sensitive_mask",
    "flags/crude": "crude_mask",
    "svd/nearest": "neighbour_scores",
    "svd/shared_users": "shared_user_counts",
    "map/xy": "coordinates",
    "map/cluster": "cluster_labels",
    "text/is_account_name": "account_name_mask",
    "topics/grams": "ngram_hashes",
    "topics/by_gram": "ngram_subreddits",
    "topics/words": "word_hashes",
    "topics/by_word": "word_subreddits",
    "topics/keywords": "keyword_hashes",
    "topics/by_keyword": "keyword_subreddits",
}
"""New array names, by "section/old name"."""

METADATA_KEYS: dict[str, str | None] = {
    "explicit/config/dimensions": "max_dimension_count",
    "explicit/dimensions": "dimension_count",
    "glove/config/dimensions": "max_dimension_count",
    "glove/dimensions": "dimension_count",
    "hybrid/config/candidates": "candidate_count",
    "hybrid/config/dimensions": "svd_dimension_count",
    "hybrid/config/diversity": "diversity_strength",
    "hybrid/config/friends_weight": "reply_neighbour_weight",
    "hybrid/config/head": "head_size",
    "hybrid/config/hidden_units": "hidden_unit_count",
    "hybrid/config/max_friends": "max_reply_neighbour_count",
    "hybrid/config/max_history": "max_history_size",
    "hybrid/config/min_training_lists": "min_training_list_count",
    "hybrid/config/names_from": "name_source_count",
    "hybrid/config/names_to": "name_target_count",
    "hybrid/config/names_weight": None,
    "hybrid/config/passes": "epoch_count",
    "hybrid/config/penalty": "l2_penalty",
    "hybrid/config/penalty_per_user": "l2_penalty_per_user",
    "hybrid/config/smoothing_users": "smoothing_user_count",
    "hybrid/config/tail_neighbours": "tail_neighbour_count",
    "hybrid/config/training_users": "max_training_user_count",
    "hybrid/features": "feature_names",
    "hybrid/training_lists": "training_list_count",
    "jaccard/config/neighbours": "neighbour_count",
    "knn/config/voters": "neighbour_count",
    "map/config/dimensions": "dimension_count",
    "map/config/iterations": "iteration_count",
    "map/config/max_subreddits": "max_subreddit_count",
    "map/config/own_weight": "self_weight",
    "map/config/stretch": "x_scale",
    "network/config/draws_per_subreddit": "candidates_per_subreddit",
    "network/config/neighbours": "neighbour_count",
    "pca/config/dimensions": "max_dimension_count",
    "pca/dimensions": "dimension_count",
    "svd/config/analogy/candidates": "candidate_count",
    # The confidence model is now constant, so that a stored one cannot be miscalibrated.
    "svd/config/analogy/compared": None,
    "svd/config/analogy/confidence_bias": None,
    "svd/config/analogy/cosine_weight": None,
    "svd/config/analogy/lead_weight": None,
    "svd/config/analogy/hubs": "hub_count",
    "svd/config/analogy/peers": "peer_count",
    "svd/config/analogy/peers_weight": "peer_weight",
    "svd/config/max_cells": "max_entry_count",
    "svd/config/max_subreddits": "max_subreddit_count",
    "svd/config/neighbours/gram_weight": "ngram_weight",
    "svd/config/neighbours/kept": "neighbour_count",
    "svd/config/neighbours/pool": "pool_size",
    "svd/config/neighbours/shared_users_for_half_trust": "shared_user_shrinkage",
    "svd/dimensions": "dimension_count",
    "svd/min_users": "min_user_count",
    "text/config/for_vocabulary": "vocabulary_comment_count",
    "text/config/min_per_subreddit": "min_comments_per_subreddit",
    "text/config/min_per_user": "min_comments_per_user",
    "text/config/of_all_subreddits": "max_total_subreddit_comments",
    "text/config/of_all_users": "max_total_user_comments",
    "text/config/per_subreddit": "comments_per_subreddit",
    "text/config/per_subreddit_for_network": "network_comments_per_subreddit",
    "text/config/per_user": "comments_per_user",
    "topics/config/borrowers": "propagation_neighbour_count",
    "topics/config/gram_weight": "ngram_weight",
    "topics/config/lenders": "propagation_source_count",
    "topics/config/lent_share": "propagation_fraction",
    "topics/config/name_word_count": "name_word_repeat_count",
}
"""New key names, by the old key's path from `facts`. None marks a key that no longer exists."""

FEATURE_NAMES = {
    "own_subreddits": "log_history_size",
    "own_comments": "log_total_count",
    "own_passing": "single_post_share",
    "own_mainstream": "history_log_popularity",
    "friends_share": "reply_neighbour_share",
    "has_friend": "has_reply_neighbour",
    "friends": "log_reply_neighbour_count",
    "keywords_topic": "keyword_topic_cosine",
    "subreddits_topic": "history_topic_cosine",
    "mean_follows": "mean_probability",
    "max_follows": "max_probability",
    "follows_by_count": "probability_by_count",
    "closeness": "sharpened_cosine_by_log_count",
    "max_name": "max_name_cosine",
    "name_by_count": "name_cosine_by_count",
    "reach": "log_popularity",
    "members_breadth": "member_log_degree",
    "members_mainstream": "member_log_popularity",
    "members_passing": "member_single_post_share",
    "members_loyalty": "member_log_count",
    "members_recent": "member_recent_share",
}
"""New names of the ranker's features, which are stored as values in `FEATURE_LISTS`."""

FEATURE_LISTS = {"hybrid": "feature_names", "hybrid.tail": "property_names"}


def upgrade_manifest(manifest: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Translate the parsed JSON of a format 2 `manifest` to format 3.

    Returns the new manifest, and for each path in its `files` the path that exists on disk.
    """
    stored_paths = {_rename_file(path): path for path in manifest["files"]}
    metadata = _rename_keys(manifest["facts"], METADATA_KEYS)
    for section, key in FEATURE_LISTS.items():
        if section in metadata:
            names = metadata[section][key]
            metadata[section][key] = [FEATURE_NAMES.get(name, name) for name in names]
    reasons = manifest["unavailable"]
    changes = {
        "format": 3,
        "arrays": {
            section: _rename_layouts(section, layouts)
            for section, layouts in manifest["arrays"].items()
        },
        "facts": metadata,
        "files": {path: manifest["files"][old_path] for path, old_path in stored_paths.items()},
        # Format 2 recorded this only in the wording of the reason.
        "unselected_steps": [step for step, reason in reasons.items() if "--only" in reason],
    }
    return _rename_keys(manifest, MANIFEST_KEYS) | changes, stored_paths


def _rename_array(section: str, name: str) -> str:
    return ARRAY_NAMES.get(f"{section}/{name}", name)


def _rename_layouts(section: str, layouts: dict[str, Any]) -> dict[str, Any]:
    """Return the `layouts` of one `section` with format 3's array names and keys."""
    renamed = {}
    for name, old_layout in layouts.items():
        layout = _rename_keys(old_layout, LAYOUT_KEYS)
        if layout["entries_of"]:
            layout["entries_of"] = _rename_array(section, layout["entries_of"])
        renamed[_rename_array(section, name)] = layout
    return renamed


def _rename_file(path: str) -> str:
    """Return the format 3 path of an array file.

    >>> _rename_file("communities/cooccurrence/regulars.data.npy")
    'communities/cooccurrence/shared_user_counts.data.npy'
    """
    parent, section, file_name = path.split("/")
    name, suffix = file_name.split(".", 1)
    return f"{parent}/{section}/{_rename_array(section, name)}.{suffix}"


def _rename_keys(
    document: dict[str, Any], new_keys: dict[str, str | None], prefix: str = ""
) -> dict[str, Any]:
    """Return a copy of the nested `document`, with each key renamed by its path in `new_keys`.

    >>> _rename_keys({"a": {"b": 1, "c": 2}}, {"a/b": "x", "a/c": None})
    {'a': {'x': 1}}
    """
    renamed = {}
    for key, value in document.items():
        if (new_key := new_keys.get(prefix + key, key)) is not None:
            is_nested = isinstance(value, dict)
            renamed[new_key] = (
                _rename_keys(value, new_keys, f"{prefix}{key}/") if is_nested else value
            )
    return renamed
