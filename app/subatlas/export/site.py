"""Export of the web page as a static site, with precomputed files instead of the HTTP API.

`web/site-files.js` reads these files from `data/`. Per-subreddit data is split into shards of
`SHARD_SIZE` consecutive subreddits, so that one query downloads a bounded amount.

    status.json, map.json   the response bodies of `/status` and `/map`
    index.json              subreddit names, user counts, flags, topics and the analogy parameters
    broad.bin               each subreddit's leading SVD dimensions, for axes
    subreddits/N.json       for shard N: profiles, neighbours and analogy candidates
    vectors/N.bin           for shard N: SVD vectors
    blended/N.bin           for shard N: SVD vectors blended with those of peer subreddits
    text/N.bin              for shard N: name trigram hashes, followed by any text vector

A `.bin` file is a row-major matrix of little-endian int16, scaled by `QUANTIZATION_SCALE`.
"""

import shutil
from collections.abc import Mapping
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson
from scipy.sparse import csr_array

from subatlas.arrays import Floats, get_row_columns, get_row_slice
from subatlas.errors import Unsupported
from subatlas.models.embeddings.four_term import FourTermModel
from subatlas.models.embeddings.layout import MapLayout
from subatlas.models.embeddings.svd import SvdEmbedding, SvdModel
from subatlas.query import requests
from subatlas.query.atlas import Atlas
from subatlas.query.visibility import MIN_RELIABLE_USER_COUNT, Allowlist
from subatlas_loaders.common.progress import report_step

SHARD_SIZE = 64
NEIGHBOUR_COUNT = 15
STARTER_COUNT = 10
QUANTIZATION_SCALE = 2**15 - 1
"""The int16 value that represents 1.0. `web/site-files.js` has the same constant."""
SERVER_ONLY_FEATURES = ("hybrid", "topics", "overlap")


def write_site(atlas: Atlas, site_directory: Path) -> None:
    """Write the static site of `atlas`, which must be public, to `site_directory`.

    Adult and crude subreddits keep their vectors, on which results depend, but not their names.
    """
    _copy_web_assets(site_directory)
    content_directory = site_directory / "data"
    svd = SvdEmbedding(atlas.snapshot) if atlas.snapshot.has_section(SvdModel) else None
    _write_json(content_directory / "status.json", _build_status(atlas))
    site_index = _build_subreddit_index(atlas)
    if svd:
        site_index |= _build_analogy_parameters(atlas, svd)
        _write_quantized_vectors(content_directory / "broad.bin", atlas.axes.truncated_vectors)
    _write_json(content_directory / "index.json", site_index)
    if atlas.snapshot.has_section(MapLayout):
        _write_json(content_directory / "map.json", atlas.get_map(requests.MapRequest()))
    _write_shards(atlas, svd, content_directory)


def _copy_web_assets(site_directory: Path) -> None:
    """Copy `web/` to `static/`, and move `index.html` to the root, set to read static files."""
    with as_file(files("subatlas") / "web") as web_directory:
        shutil.copytree(web_directory, site_directory / "static", copy_function=shutil.copyfile)
    html_path = site_directory / "static" / "index.html"
    html = html_path.read_text("utf-8").replace('data-source="server"', 'data-source="site"')
    (site_directory / "index.html").write_text(html, "utf-8")
    html_path.unlink()


def _build_status(atlas: Atlas) -> dict[str, Any]:
    """Return the `/status` body, with `SERVER_ONLY_FEATURES` marked as unavailable."""
    status = atlas.get_status(requests.StatusRequest())
    reasons = dict.fromkeys(SERVER_ONLY_FEATURES, "That needs a server, and this is a static site.")
    return {**status, "unavailable": status["unavailable"] | reasons}


def _build_subreddit_index(atlas: Atlas) -> dict[str, Any]:
    """Return the subreddit fields of `index.json`. A hidden subreddit has no name and 0 users.

    `sensitive` and `offered` are subreddit indices; `offered` are those that a list may have. A
    list omits a subreddit whose `topic_bits` share a bit with the `risk_bits` of one in its query.
    If the query's `evidence_counts` sum to less than `min_evidence_count`, it has only `allowed`.
    """
    visibility = atlas.visibility
    hidden_mask = visibility.get_hidden_mask(False)
    names = [
        None if is_hidden else name
        for name, is_hidden in zip(atlas.snapshot.subreddits.all_names, hidden_mask, strict=True)
    ]
    return {
        "shard": SHARD_SIZE,
        "names": names,
        "users": atlas.snapshot.user_counts * ~hidden_mask,
        "sensitive": np.flatnonzero(visibility.sensitive_mask & ~hidden_mask),
        "offered": np.flatnonzero(~visibility.compute_list_hidden_mask(requests.ListOptions())),
        "topic_bits": visibility.topic_bits * ~hidden_mask,
        "risk_bits": visibility.risk_bits * ~hidden_mask,
        "evidence_counts": visibility.evidence_counts * ~hidden_mask,
        "min_evidence_count": MIN_RELIABLE_USER_COUNT,
        "allowed": np.flatnonzero(
            visibility.compute_allowed_mask(Allowlist.SUPPORT_AND_LARGE) & ~hidden_mask
        ),
        "starters": _list_starters(atlas),
    }


def _list_starters(atlas: Atlas) -> list[str]:
    """Return the names in the starter list, or without `hybrid` the largest that it may have."""
    request = requests.NewcomerRecommendationRequest(k=STARTER_COUNT)
    try:
        return [result["subreddit"] for result in atlas.recommend_for_newcomer(request)["results"]]
    except Unsupported:
        visible_rows = np.flatnonzero(~atlas.visibility.compute_starter_hidden_mask(request))
        return atlas.snapshot.subreddits.get_names(visible_rows[:STARTER_COUNT])


def _build_analogy_parameters(atlas: Atlas, svd: SvdEmbedding) -> dict[str, Any]:
    """Return the fields of `index.json` that the page needs to compute analogies and axes."""
    text_vectors = svd.four_term_model.text_vectors
    return {
        "dimensions": svd.model.dimension_count,
        "broad_dimensions": atlas.axes.truncated_vectors.shape[1],
        "discounts": svd.analogy_solver.size_discounts,
        "prominence": svd.analogy_solver.hub_weights,
        "user_counts": atlas.snapshot.user_counts[: len(svd.embedded_subreddits)],
        "trigram_count": svd.four_term_model.trigrams.shape[1],
        "text_dimensions": 0 if text_vectors is None else text_vectors.shape[1],
        "config": svd.analogy_solver.get_site_config(),
    }


def _write_shards(atlas: Atlas, svd: SvdEmbedding | None, output_directory: Path) -> None:
    """Write every shard of `subreddits/`, `vectors/`, `blended/` and `text/`."""
    subreddit_indices = range(len(atlas.snapshot.subreddits))
    with report_step("Writing the site", total=len(subreddit_indices)) as advance_progress:
        for shard_index, start in enumerate(subreddit_indices[::SHARD_SIZE]):
            shard = subreddit_indices[start : start + SHARD_SIZE]
            entries = [_build_subreddit_entry(atlas, svd, index) for index in shard]
            _write_json(output_directory / "subreddits" / f"{shard_index}.json", entries)
            # Only the first `len(svd.embedded)` subreddits have a vector.
            if svd and (
                embedded := [index for index in shard if index < len(svd.embedded_subreddits)]
            ):
                file_name = f"{shard_index}.bin"
                vectors = svd.get_vectors(embedded)
                blended = np.array(
                    [svd.analogy_solver.blend_with_peers(index) for index in embedded]
                )
                _write_quantized_vectors(output_directory / "vectors" / file_name, vectors)
                _write_quantized_vectors(output_directory / "blended" / file_name, blended)
                text_rows = _build_text_rows(svd.four_term_model, embedded)
                _write_quantized_vectors(output_directory / "text" / file_name, text_rows)
            advance_progress(len(shard))


def _build_text_rows(model: FourTermModel, rows: list[int]) -> Floats:
    """Return the `rows` of `text/N.bin`. Quantization restores the scaled hashes."""
    hashes = np.asarray(model.trigrams[rows] / QUANTIZATION_SCALE, np.float32)
    return hashes if model.text_vectors is None else np.hstack([hashes, model.text_vectors[rows]])


def _build_subreddit_entry(
    atlas: Atlas, svd: SvdEmbedding | None, subreddit_index: int
) -> dict[str, Any] | None:
    """Return a subreddit's entry in its shard, or None if it is hidden.

    If the subreddit has no neighbours, `similar` holds the error message as `detail`. If it has no
    vector, `vector_error` holds that message.
    """
    if atlas.visibility.get_hidden_mask(False)[subreddit_index]:
        return None
    name = atlas.snapshot.subreddits.get_name(subreddit_index)
    entry: dict[str, Any] = {
        "profile": atlas.get_subreddit(requests.SubredditRequest(subreddit=name))
    }
    try:
        entry["similar"] = atlas.find_similar_subreddits(
            requests.SimilarSubredditsRequest(subreddit=name, k=NEIGHBOUR_COUNT)
        )
    except Unsupported as error:
        entry["similar"] = {"detail": str(error)}
    try:
        atlas.embeddings.resolve_embedded_subreddits((name,), "svd", include_adult=False)
    except Unsupported as error:
        return entry | {"vector_error": str(error)}
    if svd is None:
        raise ValueError(f"`svd` is None, although {name} has an svd vector.")
    if (pair_counts := svd.model.pair_counts) is not None:
        entry["pair_counts"] = _list_pair_counts(pair_counts, subreddit_index)
    return entry | {"candidates": get_row_columns(svd.model.candidates, subreddit_index).tolist()}


def _list_pair_counts(pair_counts: csr_array, subreddit_index: int) -> list[list[int]]:
    """Return [other subreddit's index, shared user count] for each entry in a subreddit's row."""
    row_slice = get_row_slice(pair_counts, subreddit_index)
    pairs = np.column_stack([pair_counts.indices[row_slice], pair_counts.data[row_slice]])
    return cast(list[list[int]], pairs.tolist())


def _write_json(path: Path, content: Mapping[str, Any] | list[Any]) -> None:
    """Write `content`, which may contain NumPy arrays, to `path` as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY))


def _write_quantized_vectors(path: Path, vectors: Floats) -> None:
    """Clip `vectors` to [-1, 1], and write them to `path` as scaled little-endian int16."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(np.rint(vectors.clip(-1, 1) * QUANTIZATION_SCALE).astype("<i2").tobytes())
