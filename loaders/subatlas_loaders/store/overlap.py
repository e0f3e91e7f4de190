"""The rule for tables without ids that may hold the same activity as stored records.

Rows are matched on the columns that both sides have: author, subreddit, kind, time and text.
If more rows match than chance explains, the side that has all of the other's activity stays. If
neither has, the new file is refused, unless its times are exact: then a build finds the duplicates.

In this module, "old" is the stored side and "new" is the staged part.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from subatlas_loaders.common.errors import InvalidInputError
from subatlas_loaders.readers.fields import HAS_ID
from subatlas_loaders.store.manifest import Part, Store
from subatlas_loaders.store.parts import StagedPart
from subatlas_loaders.store.record_files import scan_records

TIME_UNITS = ("1mo", "1d", "1h", "1m", "1s")
EXACT_TIME_UNITS = ("1m", "1s")
MIN_EQUAL_SHARE = 0.8  # Two real periods have equal counts for an eighth of the pairs in both.
MIN_EQUAL_KEY_COUNT = 3
MIN_CONTAINED_KEY_COUNT = 20
MIN_DISTINCTIVE_MEAN_COUNT = 1.5
MAX_NAMED_PARTS = 3
PARTS_PER_RECHUNK = 64

SHARED_COUNTS = (
    pl.len(),
    (pl.col("total") == pl.col("total_right")).sum().alias("equal"),
    pl.min_horizontal("total", "total_right").sum().alias("shared"),
)
"""The first three fields of `OverlapCounts`, from the join of two results of `_sum_by_key`."""


class ColumnProfile(NamedTuple):
    """The columns that a part's records fill, besides author and subreddit."""

    has_ids: bool
    time_unit: str | None
    """The coarsest unit of which all times are whole multiples. None without dates."""
    has_text: bool
    has_kinds: bool
    """False for a count table, which does not distinguish submissions from comments."""

    def has_same_exact_times(self, other: "ColumnProfile") -> bool:
        """Return True if both have times to the second, or both to the minute."""
        return self.time_unit == other.time_unit and self.time_unit in EXACT_TIME_UNITS

    def has_columns_of(self, other: "ColumnProfile", text_dropped: bool) -> bool:
        """Return True if this has every column of `other`. Text is exempt if `text_dropped`."""
        has_text = self.has_text or text_dropped
        has_times = bool(self.time_unit or not other.time_unit)
        return self.has_ids >= other.has_ids and has_times and has_text >= other.has_text


class OverlapCounts(NamedTuple):
    """The comparison of two sides. A key groups matching rows, and its total sums their counts."""

    shared_key_count: int
    equal_key_count: int
    """The number of shared keys whose totals are equal on both sides."""
    shared_total: int
    """The sum, over shared keys, of the smaller total."""
    old_key_count: int
    old_total: int
    new_key_count: int
    new_total: int

    def is_beyond_chance(self, key_profile: ColumnProfile) -> bool:
        """Return True if the totals are mostly equal, or are running totals that have all risen.

        `key_profile` gives the columns on which rows were matched.
        """
        smaller_key_count = min(self.old_key_count, self.new_key_count)
        if 2 * self.equal_key_count > smaller_key_count:
            return True
        # A few undated pairs with the count 1 are equal by chance, so they are no evidence.
        is_distinctive = (
            key_profile.time_unit
            or key_profile.has_text
            or self.shared_total >= MIN_DISTINCTIVE_MEAN_COUNT * self.shared_key_count
            or 4 * self.shared_key_count > smaller_key_count
        )
        min_equal_count = max(MIN_EQUAL_KEY_COUNT, MIN_EQUAL_SHARE * self.shared_key_count)
        if is_distinctive and self.equal_key_count >= min_equal_count:
            return True
        return (
            not key_profile.has_ids
            and self.shared_total == min(self.old_total, self.new_total)
            and self.shared_key_count >= max(MIN_CONTAINED_KEY_COUNT, self.old_key_count / 2)
        )


class KeyTotals(NamedTuple):
    """The keys of the stored parts that have one profile and no ids."""

    totals: pl.DataFrame
    """Columns `key`, `total`, and `part`: the part's position among those of the profile."""
    part_sizes: list[tuple[int, int]]
    """For each part, its number of keys and its total."""


class TableOverlapDetector:
    """The parts of `store` grouped by profile, with the keys of those without ids in memory."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.unindexed_parts = list(store.parts)
        """Parts whose profile is read on the next comparison. Dumps alone never need one."""
        self._has_parts_without_ids = any(part.lacks_ids for part in self.unindexed_parts)
        self._parts_by_profile: defaultdict[ColumnProfile, list[Part]] = defaultdict(list)
        # By the parts' own profile and the profile of the key.
        self._key_totals: dict[tuple[ColumnProfile, ColumnProfile], KeyTotals] = {}

    def find_replaced_parts(
        self,
        staged: StagedPart,
        same_path_parts: Sequence[Part],
        same_content_parts: Sequence[Part],
    ) -> list[Part] | None:
        """Return the stored parts that `staged` replaces, or None if the store has all of it.

        `same_path_parts` came from its path. `same_content_parts` are replaced anyway, so they are
        not compared. Raises `InvalidInputError` if adding could count rows twice and replacing
        loses some.
        """
        self._has_parts_without_ids |= staged.part.lacks_ids
        if not self._has_parts_without_ids:
            return []
        while self.unindexed_parts:
            part = self.unindexed_parts.pop()
            self._parts_by_profile[_read_profile(part, self._list_files([part]))].append(part)
        new_profile = _read_profile(staged.part, staged.record_files)
        excluded_ids = {part.id for part in (staged.part, *same_content_parts)}
        related = {
            part.id: (part, old_profile)
            for old_profile in self._parts_by_profile
            for part in self._find_related_parts(staged, new_profile, old_profile, same_path_parts)
            if part.id not in excluded_ids and self._store.get_part(part.id)
        }
        if not related:
            return []
        parts, profiles = zip(*related.values(), strict=True)
        overlap = self.measure_overlap(parts, staged, _intersect_profiles(new_profile, *profiles))

        # A side has all of the other if it has every row, and every column.
        old_has_all = overlap.shared_total == overlap.new_total and not new_profile.has_ids
        new_has_all = overlap.shared_total == overlap.old_total
        for part, old_profile in related.values():
            is_text_exempt = part.text_dropped or part.revision > 0
            old_has_all &= old_profile.has_columns_of(new_profile, is_text_exempt)
            new_has_all &= new_profile.has_columns_of(old_profile, staged.part.text_dropped)
        has_same_text = all(part.text_dropped == staged.part.text_dropped for part in parts)
        if new_has_all and not (old_has_all and has_same_text):
            return list(parts)
        # A file that shrank at the same path is not ignored, since the user may mean a correction.
        if old_has_all and (new_has_all or not any(part in same_path_parts for part in parts)):
            return None
        if all(map(new_profile.has_same_exact_times, profiles)):
            return []
        raise _make_overlap_error(parts, overlap)

    def measure_overlap(
        self, parts: Sequence[Part], staged: StagedPart, key_profile: ColumnProfile
    ) -> OverlapCounts:
        """Compare `parts` together with `staged`, with only the smaller side's keys in memory."""
        is_new_smaller = staged.part.kept_count < sum(part.kept_count for part in parts)
        smaller_files = staged.record_files if is_new_smaller else self._list_files(parts)
        larger_files = self._list_files(parts) if is_new_smaller else staged.record_files
        smaller_totals = _sum_by_key(smaller_files, key_profile)
        larger_totals = _sum_by_key(larger_files, key_profile, smaller_totals["key"])
        shared_counts = smaller_totals.join(larger_totals, "key").select(SHARED_COUNTS).row(0)
        smaller_size = (len(smaller_totals), smaller_totals["total"].sum())
        # The larger side's row count is an upper bound on its key count, which is not computed.
        larger_rows = _scan_activity(larger_files)
        larger_size = larger_rows.select(pl.len(), pl.col("count").sum()).collect().row(0)
        sizes = larger_size + smaller_size if is_new_smaller else smaller_size + larger_size
        return OverlapCounts._make(shared_counts + sizes)

    def _find_related_parts(
        self,
        staged: StagedPart,
        new_profile: ColumnProfile,
        old_profile: ColumnProfile,
        same_path_parts: Sequence[Part],
    ) -> list[Part]:
        """Return the parts with `old_profile` that may hold the same activity as `staged`."""
        parts = self._parts_by_profile[old_profile]
        key_profile = _intersect_profiles(new_profile, old_profile)
        if key_profile.has_ids and (
            old_profile.has_ids == new_profile.has_ids
            or old_profile.has_same_exact_times(new_profile)
        ):
            return []  # A build removes these duplicates.
        if old_profile.has_ids:  # A build counts each id once, so these parts are one table.
            overlap = self.measure_overlap(parts, staged, key_profile)
            is_export_of_parts = staged.part.is_export and overlap.shared_key_count
            return parts if is_export_of_parts or overlap.is_beyond_chance(key_profile) else []

        old_totals, part_sizes = self._update_key_totals(old_profile, key_profile)
        if new_profile.has_ids:  # A dump can be large, so only its shared keys are summed.
            new_totals = _sum_by_key(staged.record_files, key_profile, old_totals["key"])
            new_size = (staged.part.kept_count, staged.part.kept_count)
        else:
            new_totals = _sum_by_key(staged.record_files, key_profile)
            new_size = (len(new_totals), int(new_totals["total"].sum()))
        is_shared = pl.col("key").is_in(new_totals["key"].implode())
        shared_totals = old_totals.filter(is_shared).join(new_totals, "key")

        related_parts = []
        if not (old_profile.time_unit or new_profile.has_ids):
            # At one path, only dates can show that the new content is other activity.
            related_parts = [part for part in same_path_parts if part in parts]
        for index, *shared_counts in shared_totals.group_by("part").agg(SHARED_COUNTS).iter_rows():
            part = parts[index]
            is_known_copy = part.is_export or staged.part.is_export or part in same_path_parts
            overlap = OverlapCounts._make([*shared_counts, *part_sizes[index], *new_size])
            if is_known_copy or overlap.is_beyond_chance(key_profile):
                related_parts.append(part)
        return related_parts

    def _update_key_totals(self, profile: ColumnProfile, key_profile: ColumnProfile) -> KeyTotals:
        """Return the cached keys of the parts with `profile`, after adding any new parts."""
        totals, part_sizes = self._key_totals.get((profile, key_profile), (pl.DataFrame(), []))
        for part in self._parts_by_profile[profile][len(part_sizes) :]:
            index = len(part_sizes)
            part_totals = _sum_by_key(self._list_files([part]), key_profile).with_columns(
                part=index
            )
            totals = pl.concat([totals, part_totals], rechunk=index % PARTS_PER_RECHUNK == 0)
            part_sizes.append((len(part_totals), int(part_totals["total"].sum())))
        self._key_totals[profile, key_profile] = KeyTotals(totals, part_sizes)
        return self._key_totals[profile, key_profile]

    def _list_files(self, parts: Sequence[Part]) -> list[Path]:
        """Return the files of the current revisions of those `parts` that are still stored."""
        current_parts = filter(None, (self._store.get_part(part.id) for part in parts))
        return self._store.list_record_files(list(current_parts))


def _make_overlap_error(parts: Sequence[Part], overlap: OverlapCounts) -> InvalidInputError:
    names = ", ".join(
        f"{'the export ' if part.is_export else ''}{part.source} (part {part.id})"
        for part in parts[:MAX_NAMED_PARTS]
    )
    return InvalidInputError(
        f"overlaps {names}{' and others' if len(parts) > MAX_NAMED_PARTS else ''}. They share "
        f"{overlap.shared_key_count:,} rows, which could count twice; in replacing what is stored, "
        f"{overlap.old_total - overlap.shared_total:,} of {overlap.old_total:,} would be lost. "
        "If this is the same activity, ingest one table that has each row once, or run "
        "`subatlas remove PART` first. If it is other activity, give --add-overlapping."
    )


def _scan_activity(files: Sequence[Path]) -> pl.LazyFrame:
    return scan_records(files).filter(pl.col("author").is_not_null())


def _sum_by_key(
    files: Sequence[Path], key_profile: ColumnProfile, only_keys: pl.Series | None = None
) -> pl.DataFrame:
    """Return the columns `key` and `total` for the records in `files`.

    `key` is a hash of the columns of `key_profile`. With `only_keys`, other keys are dropped.
    """
    columns = [pl.col("author", "subreddit").str.to_lowercase()]
    if key_profile.has_text:
        columns.append(pl.col("text"))
    if key_profile.has_kinds:
        columns.append(pl.col("kind"))
    if key_profile.time_unit:
        columns.append(pl.from_epoch("created_utc").dt.truncate(key_profile.time_unit))
    rows = _scan_activity(files).select(key=pl.struct(columns).hash(), total="count")
    if only_keys is not None:
        rows = rows.filter(pl.col("key").is_in(only_keys.implode()))
    return rows.group_by("key").sum().collect(engine="streaming")


def _read_profile(part: Part, files: Sequence[Path]) -> ColumnProfile:
    """Return the profile of `part` from the first of its `files`: some 100,000 records."""
    time = pl.from_epoch("created_utc")
    checks = (
        HAS_ID.all(),
        time.count(),
        pl.count("text"),
        (pl.col("kind") != "count").all(),
        *((time.dt.truncate(unit) == time).all().alias(unit) for unit in TIME_UNITS),
    )
    results = _scan_activity(files[:1]).select(checks).collect().row(0)
    has_ids, time_count, text_count, has_kinds, *is_multiple_of_unit = results
    time_unit = TIME_UNITS[is_multiple_of_unit.index(True)] if time_count else None
    # Text that `forget` has rewritten no longer matches its file.
    has_text = text_count > 0 and not part.revision
    return ColumnProfile(has_ids, time_unit, has_text, has_kinds)


def _intersect_profiles(*profiles: ColumnProfile) -> ColumnProfile:
    """Return the columns on which parts with these `profiles` can be matched.

    Times are truncated to the coarsest unit only to match records with ids. Between tables, one
    whose dates are all the 1st of a month need not be a monthly total.
    """
    has_ids, time_units, has_text, has_kinds = zip(*profiles, strict=True)
    time_unit = "1s"
    if any(has_ids) or None in time_units:
        time_unit = min(time_units, key=(None, *TIME_UNITS).index)
    return ColumnProfile(any(has_ids), time_unit, all(has_text), all(has_kinds))
