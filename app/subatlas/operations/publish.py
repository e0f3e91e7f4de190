"""The `publish` operation: write a public copy of a snapshot, with subreddit data only.

Only the arrays in `privacy.allowlist` are copied, in their thresholded versions.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from subatlas.arrays import Mask, count_row_nonzeros
from subatlas.errors import Unsupported
from subatlas.export.site import write_site
from subatlas.models.safety import SafetyFlags, SafetyTopics
from subatlas.models.text.encoder import TextVectors
from subatlas.models.text.keywords import KeywordModel
from subatlas.models.thresholding import MIN_PUBLIC_USERS
from subatlas.models.topics import TermHashes, TopicIndex
from subatlas.operations.published_versions import PublishedVersions
from subatlas.privacy.allowlist import PUBLIC_ARRAYS
from subatlas.query.atlas import Atlas
from subatlas.query.requests import StatusRequest
from subatlas.snapshot.manifest import SITE_DIRECTORY, Manifest
from subatlas.snapshot.published import is_published
from subatlas.snapshot.reader import NO_USER_SECTIONS
from subatlas.snapshot.reindexing import IndexMapping, reindex_section
from subatlas.snapshot.repository import REVISION_SEPARATOR
from subatlas.snapshot.schema import SUBREDDIT, WORD, Section
from subatlas.snapshot.sections import SubredditDetails
from subatlas.snapshot.writer import SnapshotWriter
from subatlas_loaders.common.errors import SubatlasError
from subatlas_loaders.common.files import create_scratch_directory
from subatlas_loaders.common.progress import log, report_step
from subatlas_loaders.outputs import check_output_path


def publish_atlas(source: Atlas, output_directory: Path, site_only: bool = False) -> None:
    """Write a public snapshot of `source` to `output_directory`, with a static site in `site/`.

    With `site_only`, write only the site, directly in `output_directory`. An atlas or site that
    was published there is replaced atomically. Raises `Unsupported` if `source` cannot be
    published safely, and `SubatlasError` if `output_directory` holds anything else.
    """
    public_atlas = Atlas(source.snapshot, source.data_directory, source.settings, public=True)
    # Read before the check, so that a concurrent `forget` counts as later than this version.
    tombstone_count = public_atlas.visibility.forgotten_users.tombstone_count
    _check_publishable(public_atlas)
    if not is_published(output_directory):
        check_output_path(output_directory, public_atlas.data_directory)
        if output_directory.exists() and not output_directory.is_dir():
            raise SubatlasError(f"{output_directory} is not a directory. Name another path.")
    versions = PublishedVersions(output_directory)
    with (
        versions.acquire_lock("publish"),
        create_scratch_directory(versions.directory) as temporary_directory,
        report_step("Publishing"),
    ):
        # The site is generated from the public snapshot, so `site_only` needs a temporary one.
        snapshot_directory = temporary_directory / "snapshot"
        snapshot_directory.mkdir()
        _write_public_snapshot(public_atlas, SnapshotWriter(snapshot_directory))
        published_atlas = Atlas(
            snapshot_directory, public_atlas.data_directory, public_atlas.settings
        )
        site_directory = snapshot_directory / SITE_DIRECTORY
        write_site(published_atlas, site_directory)
        staged_directory = site_directory if site_only else snapshot_directory
        versions.publish_version(staged_directory, public_atlas.data_directory, tombstone_count)


def _check_publishable(atlas: Atlas) -> None:
    """Raise `Unsupported` if a public copy of `atlas` would leak user data, or be empty."""
    snapshot = atlas.snapshot
    if snapshot.min_shared_users < MIN_PUBLIC_USERS:
        raise Unsupported(
            f"This snapshot has subreddit pairs with fewer than {MIN_PUBLIC_USERS} shared users, "
            "and no activity from which to refit its models. Run `subatlas publish` on the data "
            "directory that it was built from."
        )
    if snapshot.has_users and _is_trained_before_forget(atlas):
        raise Unsupported(
            "This snapshot was trained before the last `forget`, so its models still contain that "
            "user's activity. Run `subatlas build`, and publish again."
        )
    if atlas.visibility.absent_mask.all():
        raise Unsupported(
            f"No subreddit has the {atlas.visibility.min_audience} users that `min_audience` "
            "requires, so there is nothing to publish."
        )


def _is_trained_before_forget(atlas: Atlas) -> bool:
    """Return True if the models of `atlas` may have been trained on a forgotten user."""
    manifest = atlas.snapshot.manifest
    forgotten = atlas.visibility.forgotten_users
    # Before version 0.3, only the snapshot's id recorded that `forget` had rewritten it.
    if manifest.erased_since_training or REVISION_SEPARATOR in manifest.id:
        return True
    # An update may have dropped a user's rows, and kept the models that were trained on them.
    if manifest.training and forgotten.tombstone_count > manifest.training_tombstone_count:
        return True
    # A description names a user who is not erased yet, and text vectors cannot be filtered.
    if atlas.snapshot.has_section(TextVectors) and forgotten.may_match_text_vectors():
        return True
    # A user has a tombstone, but is not erased yet.
    return bool(forgotten.compute_user_mask().any())


def _write_public_snapshot(atlas: Atlas, writer: SnapshotWriter) -> None:
    """Write the allowlisted sections of `atlas`, restricted to public subreddits and keywords.

    A section with an array that is not allowlisted is skipped, and recorded as unavailable.
    """
    snapshot = atlas.snapshot
    subreddit_mask = ~atlas.visibility.absent_mask
    mappings = {SUBREDDIT: IndexMapping.from_mask(subreddit_mask)}
    if snapshot.has_section(KeywordModel):
        mappings[WORD] = IndexMapping.from_mask(_find_public_words(atlas, subreddit_mask))
    for section_type, public_arrays in PUBLIC_ARRAYS.items():
        # `Visibility` has topics even for a snapshot of format 2, which does not store them.
        is_topics = section_type is SafetyTopics
        if not (is_topics or snapshot.has_section(section_type)):
            continue
        try:
            section = atlas.visibility.topics if is_topics else snapshot.open_section(section_type)
            array_fields, _ = section.get_schema()
            array_names = {name for name in array_fields if getattr(section, name) is not None}
            if private_arrays := array_names - public_arrays.keys():
                raise Unsupported(f"{section.name} has the private array {min(private_arrays)}.")
        except Unsupported as error:
            log.info(f"Left out: {error}")
            step_name = section_type.name.partition(".")[0]  # `hybrid.head` belongs to `hybrid`.
            writer.unavailable[step_name] = str(error)
            continue
        section = reindex_section(_apply_visibility(section, atlas), mappings)
        writer.add_section(_remove_unused_terms(section))
    writer.write_manifest(_create_public_manifest(atlas))


def _find_public_words(atlas: Atlas, subreddit_mask: Mask) -> Mask:
    """Return a word mask: keywords of the subreddits in `subreddit_mask`, less forgotten names."""
    section = atlas.snapshot.open_section(KeywordModel)
    words = [word.decode() for word in section.words.tolist()]
    used_mask = np.isin(np.arange(len(words)), section.keywords[subreddit_mask])
    forgotten_mask = np.array(atlas.visibility.forgotten_users.compute_keyword_mask(words), bool)
    return np.asarray(used_mask & ~forgotten_mask)


def _apply_visibility(section: Section, atlas: Atlas) -> Section:
    """Return `section` with the query-time rules of `atlas` stored in it.

    The topic index loses forgotten names. The flags gain the publisher's `adult` and `sensitive`
    settings, which a reader of the published snapshot does not have.
    """
    if isinstance(section, TopicIndex):
        return atlas.visibility.forgotten_users.filter_topic_index()
    if isinstance(section, SubredditDetails):
        return atlas.details.build_visible_section()
    if isinstance(section, SafetyFlags):
        return replace(
            section,
            adult_mask=atlas.visibility.adult_mask,
            sensitive_mask=atlas.visibility.sensitive_mask,
            crude_mask=atlas.visibility.crude_mask,
        )
    if isinstance(section, SafetyTopics):
        return replace(section, is_final=True)
    return section


def _remove_unused_terms(section: Section) -> Section:
    """If `section` is the topic index, drop the terms that match no published subreddit.

    Their hashes would let a reader confirm a guess of an unpublished subreddit's name.
    """
    if not isinstance(section, TopicIndex):
        return section
    gram_hashes, gram_subreddits = _drop_empty_rows(section.ngram_hashes, section.ngram_subreddits)
    word_hashes, word_subreddits = _drop_empty_rows(section.word_hashes, section.word_subreddits)
    return replace(
        section,
        ngram_hashes=gram_hashes,
        ngram_subreddits=gram_subreddits,
        word_hashes=word_hashes,
        word_subreddits=word_subreddits,
    )


def _drop_empty_rows(
    term_hashes: TermHashes, term_subreddits: csr_array
) -> tuple[TermHashes, csr_array]:
    """Return both arguments without the terms whose row in `term_subreddits` is empty."""
    used_mask = count_row_nonzeros(term_subreddits) > 0
    return term_hashes[used_mask], term_subreddits[used_mask]


def _create_public_manifest(atlas: Atlas) -> Manifest:
    """Return the manifest of `atlas` without user names, paths and unpublished subreddits."""
    manifest = atlas.snapshot.manifest.to_anonymous()
    status = atlas.get_status(StatusRequest())
    unavailable_reasons = {
        step_name: f"This atlas was published without {step_name}."
        for step_name in manifest.unavailable
    }
    changes: dict[str, object] = {
        "counts": manifest.counts.replace_fields(subreddits=status["subreddits"]),
        "filters": manifest.filters.replace_fields(
            subreddits=status["filters"].get("subreddits"), excluded_users_checksum=0
        ),
        "training": None,  # Its counts would reveal how many users an update added.
        "training_tombstone_count": 0,
        "min_shared_users": MIN_PUBLIC_USERS,
        "unavailable": unavailable_reasons | {"overlap": NO_USER_SECTIONS},
        "unselected_steps": [],
    }
    return manifest.replace_fields(**changes)
