"""Ingesting files into the store. Each file is stored whole or not at all."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.common.files import TEMPORARY_PREFIX, acquire_writer_lock, remove_path
from subatlas_loaders.common.progress import log
from subatlas_loaders.readers import ReadOptions
from subatlas_loaders.readers.discovery import find_input_files
from subatlas_loaders.readers.source import InputFile, get_fingerprint, get_location
from subatlas_loaders.store.erased_records import ErasedRecords
from subatlas_loaders.store.filter_merge import merge_filtered_parts
from subatlas_loaders.store.local import stage_locally
from subatlas_loaders.store.manifest import REJECTED_FILE, Part, Store
from subatlas_loaders.store.overlap import ColumnProfile, TableOverlapDetector
from subatlas_loaders.store.parts import IngestOptions, IngestReport, StagedPart, StagingResults
from subatlas_loaders.store.record_filter import RecordFilter
from subatlas_loaders.store.redaction import drop_text, erase_from_store
from subatlas_loaders.store.tombstones import Tombstones

__all__ = ["IngestExecutor", "IngestReport", "ingest_files"]

ALREADY_INGESTED = "already ingested"
MAX_LOGGED_DUPLICATES = 10
PROFILE_WITHOUT_TEXT = ColumnProfile(has_ids=True, time_unit="1s", has_text=False, has_kinds=True)

IngestExecutor = Callable[[Iterable[InputFile], Path, IngestOptions], StagingResults]
"""Runs `stage_part` on each file, under a staging directory, on any machine and in any order."""


def ingest_files(
    paths: Sequence[Path | str],
    data_directory: Path,
    *,
    read_options: ReadOptions | None = None,
    keep_text: bool = True,
    simulated: bool = False,
    record_filter: RecordFilter | None = None,
    executor: IngestExecutor | None = None,
) -> IngestReport:
    """Store the records in `paths`: files, directories, URLs, or `-` for standard input.

    `record_filter` filters the records, and `simulated` marks them as generated data. A refused
    file is listed in the report's `failures`, and does not stop the others.
    """
    read_options = read_options or ReadOptions()
    executor = executor or stage_locally
    input_files = find_input_files(paths, read_options, data_directory)
    store = Store(data_directory)
    tombstones = Tombstones(data_directory.resolve())
    options = IngestOptions(
        read_options, tombstones, keep_text, simulated, record_filter or RecordFilter()
    )
    with acquire_writer_lock(data_directory, "ingest"):
        store.directory.mkdir(exist_ok=True)
        store.remove_unfinished()
        with store.batch_commits():
            session = IngestSession(store, options)
            new_files = session.filter_new_files(input_files)
            with (
                # After an interruption, a remote worker may still be writing in it.
                TemporaryDirectory(
                    prefix=TEMPORARY_PREFIX,
                    dir=store.directory.resolve(),
                    ignore_cleanup_errors=True,
                ) as staging_directory,
                closing(executor(new_files, Path(staging_directory), options)) as results,
            ):
                for path, result in results:
                    session.handle_result(path, result)
            erase_from_store(store, tombstones)  # New text may mention a forgotten user.
    session.log_summary()
    return session.report


class IngestSession:
    """Decides which staged parts enter `store`, and counts every file in `report`.

    The caller holds the writer lock.
    """

    def __init__(self, store: Store, options: IngestOptions) -> None:
        self.report = IngestReport()
        self._store = store
        self._options = options
        self._overlap_detector = TableOverlapDetector(store)
        self._logged_mappings = {""}
        self._duplicate_file_count = 0
        self._selected_record_count = 0
        # The keys are content ids and paths. The key None has the parts whose path is redacted.
        self._part_ids_by_key: defaultdict[str | Path | None, set[str]] = defaultdict(set)
        for part in store.parts:
            self._index_part(part)

    def filter_new_files(self, paths: Iterable[InputFile]) -> Iterator[InputFile]:
        """Yield the `paths` that must be read, and report those known by their fingerprint."""
        for path in paths:
            fingerprint = get_fingerprint(path)
            candidates = self._find_parts(get_location(path)) if fingerprint else []
            for part in candidates:
                if part.fingerprint == fingerprint and self._is_part_complete(part):
                    self._selected_record_count += part.kept_count
                    self._report_duplicate(path, part)
                    self._drop_text_if_requested(part)
                    break
            else:
                yield path

    def handle_result(self, path: InputFile, result: StagedPart | InvalidInputError) -> None:
        """Commit the part that was staged from `path`, or record why the file is refused."""
        if isinstance(result, InvalidInputError):
            self.report.failures.append(f"{path} {result}")
            return
        if result.mapping_description not in self._logged_mappings:  # Shards share one mapping.
            self._logged_mappings.add(result.mapping_description)
            log.info(f"{path} is read as {result.mapping_description}")
        try:
            self._commit_part(path, result)
        except InvalidInputError as error:
            self.report.failures.append(f"{path} {error}")
        remove_path(result.directory.parent)

    def log_summary(self) -> None:
        """Log the duplicates that were not named, and a filter that matched no record."""
        unlogged_count = self._duplicate_file_count - MAX_LOGGED_DUPLICATES
        if unlogged_count > 0:
            log.info(f"{unlogged_count:,} more files are already in the store.")
        record_filter = self._options.record_filter
        if self.report.records and not self._selected_record_count and not record_filter.keeps_all:
            log.info(
                f"The filter ({record_filter}) kept nothing: no record matches. Check names and "
                "dates."
            )

    def _commit_part(self, path: InputFile, staged: StagedPart) -> None:
        """Add `staged` to the store, merged with what other filters kept of the same file."""
        part = staged.part
        if staged.erased_hashes:
            ErasedRecords(self._store, self._options.tombstones).add_hashes(staged.erased_hashes)
        self._selected_record_count += part.kept_count
        same_content_parts = self._find_parts(*part.content_ids)
        already_stored_count = 0
        for stored_part in same_content_parts:
            if self._is_part_complete(stored_part):
                merged = None
            elif stored_part.filters or part.filters:
                merged = merge_filtered_parts(stored_part, staged, self._store, self._options)
            else:
                continue  # The stored part only lacks text, and is replaced below.
            if merged is None:
                self._report_duplicate(path, part)
                self._drop_text_if_requested(self._update_fingerprint(stored_part, part))
                return
            staged, already_stored_count = merged
        if not self._add_part(path, staged, same_content_parts):
            self._report_duplicate(path, part, " If it is other activity, give --add-overlapping.")
            return
        self.report.add_counts(
            kept=part.kept_count - already_stored_count,
            rejected=part.rejected_count,
            skipped=part.skipped_counts | {ALREADY_INGESTED: already_stored_count},
            unparsed=staged.unparsed_counts,
        )

    def _add_part(
        self, path: InputFile, staged: StagedPart, same_content_parts: list[Part]
    ) -> bool:
        """Add `staged` in place of `same_content_parts` and of any table that it contains.

        Returns False, and adds nothing, if other parts already hold all of it.
        """
        part = staged.part
        same_path_parts = [
            stored_part
            for stored_part in self._find_parts(part.last_path, None)
            if part.last_path and stored_part.has_last_path(part.last_path)
        ]
        contained_parts: list[Part] | None = []
        if not self._options.read_options.add_overlapping:
            contained_parts = self._overlap_detector.find_replaced_parts(
                staged, same_path_parts, same_content_parts
            )
        if contained_parts is None:
            return False
        replaced_parts = contained_parts + same_content_parts
        if not self._options.keep_text:
            # An earlier version of a file that has grown must lose its text too.
            for stored_part in same_path_parts:
                overlap = self._overlap_detector.measure_overlap(
                    [stored_part], staged, PROFILE_WITHOUT_TEXT
                )
                if overlap.shared_total == overlap.old_total and stored_part not in replaced_parts:
                    self._drop_text_if_requested(stored_part)
        if any(stored_part.path_hash for stored_part in same_path_parts):
            part = part.redact_path()
        self._store.add_part(part, staged.directory, replaced_parts)
        self._index_part(part)
        self._overlap_detector.unindexed_parts.append(part)
        for stored_part in contained_parts:
            log.info(f"{path} has all that was stored from {stored_part.source}, and replaces it.")
        if part.rejected_count:
            rejections_path = self._store.get_part_directory(part) / REJECTED_FILE
            log.info(
                f"{path}: {part.rejected_count:,} rejected, "
                f"from {staged.first_rejection}: {rejections_path}"
            )
        return True

    def _drop_text_if_requested(self, stored_part: Part) -> None:
        if not self._options.keep_text and drop_text(stored_part, self._store):
            log.info(f"Removed the text of {stored_part.source} from the store.")

    def _is_part_complete(self, stored_part: Part) -> bool:
        """Return True if `stored_part` needs no re-ingest.

        It must have text when `keep_text` is set, and be unfiltered or have this run's filter.
        """
        if self._options.keep_text and stored_part.text_dropped:
            return False
        requested_filters = self._options.describe_filters(stored_part.sha256 or "")
        return not stored_part.filters or not requested_filters.keys().isdisjoint(
            stored_part.filters
        )

    def _index_part(self, part: Part) -> None:
        for content_id in (part.id, *part.content_ids):
            self._part_ids_by_key[content_id].add(part.id)
        if part.fingerprint or part.path_hash:
            self._part_ids_by_key[part.last_path].add(part.id)

    def _find_parts(self, *keys: str | Path | None) -> list[Part]:
        """Return the parts that are indexed under any of `keys` and are still in the store."""
        part_ids = {part_id for key in keys for part_id in self._part_ids_by_key.get(key, ())}
        return list(filter(None, map(self._store.get_part, sorted(part_ids))))

    def _update_fingerprint(self, stored_part: Part, new_part: Part) -> Part:
        """Give `stored_part` the fingerprint of its moved or touched file, and return it.

        The file is then not read again on later runs. Nothing changes if the original file still
        exists, or if the new path names a forgotten user.
        """
        fingerprint = new_part.fingerprint
        original_path = stored_part.last_path
        original_exists = (
            original_path and get_fingerprint(original_path) == stored_part.fingerprint
        )
        if (
            fingerprint
            and not original_exists
            and not self._options.tombstones.is_mentioned_in(fingerprint)
        ):
            stored_part = replace(stored_part, fingerprint=fingerprint)
            self._store.update_part(stored_part)
            self._index_part(stored_part)
        return stored_part

    def _report_duplicate(self, path: InputFile, part: Part, advice: str = "") -> None:
        self.report.add_counts(0, 0, {ALREADY_INGESTED: part.record_count}, {})
        self._duplicate_file_count += 1
        if self._options.read_options.to_dict() and not advice:
            advice = " To read it with other options, `subatlas remove` it first."
        if self._duplicate_file_count <= MAX_LOGGED_DUPLICATES:
            log.info(f"{path} is already in the store.{advice}")
