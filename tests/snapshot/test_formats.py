"""Data directories and published atlases of every released format still open.

Each archive in `formats/` was written from simulated comments by the version that released its
format, and never changes. For a new format, add one with `python -m tests.snapshot.test_formats`.
"""

import json
import os
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import pytest

from subatlas.choices import MethodName, ModelName
from subatlas.errors import NoSnapshot, UnknownName
from subatlas.models.embeddings.svd import SvdModel
from subatlas.models.recommenders import load_recommender_class
from subatlas.models.recommenders.hybrid import recommender as hybrid_recommender
from subatlas.operations.forget import forget_user
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.settings import Settings
from subatlas.simulator import write_dump
from subatlas.snapshot.manifest import FORMAT as SNAPSHOT_FORMAT
from subatlas.snapshot.manifest import read_format
from subatlas.snapshot.reader import Snapshot
from subatlas.snapshot.repository import SnapshotRepository
from subatlas.snapshot.schema import Section
from subatlas.snapshot.writer import SnapshotWriter
from subatlas_loaders.store.ingest import ingest_files
from subatlas_loaders.store.manifest import FORMAT as STORE_FORMAT
from subatlas_loaders.store.manifest import Store
from subatlas_loaders.store.tombstones import Tombstones
from subatlas_loaders.tigergraph.push_registry import PushRecord, PushRegistry
from tests.support.factories import AtlasWrapper, get_result_names
from tests.support.paths import FORMAT_FIXTURES_DIRECTORY

CURRENT_ARCHIVE = f"store-{STORE_FORMAT}-snapshot-{SNAPSHOT_FORMAT}.tar.xz"
FORMAT_1_ARCHIVE = "store-1-snapshot-1.tar.xz"
FORMAT_2_ARCHIVE = "store-2-snapshot-2.tar.xz"
PUBLISHED_ARCHIVE = "published-2.tar.xz"
DATA_ARCHIVES = sorted(path.name for path in FORMAT_FIXTURES_DIRECTORY.glob("store-*.tar.xz"))
REMOVED_ANALOGY_KEYS = ("compared", "confidence_bias", "cosine_weight", "lead_weight")


def extract_archive(name, directory):
    with tarfile.open(FORMAT_FIXTURES_DIRECTORY / name) as archive:
        archive.extractall(directory, filter="data")


def extract_snapshot(name, data_directory):
    """Extract an archive as `data_directory`, and return the directory of its current snapshot."""
    extract_archive(name, data_directory)
    return SnapshotRepository(data_directory).get_current()


def collect_answers(atlas, models, methods):
    """Return the counts, and the top 3 for the first user and subreddit, as in `answers.json`."""
    user = atlas.snapshot.users.get_name(0)
    subreddit = atlas.snapshot.subreddits.get_name(0)
    # The recorded answers include subreddits that are under the default `min_audience`.
    unfiltered_atlas = AtlasWrapper(atlas.snapshot, settings=Settings(min_audience=1))
    return {
        "counts": atlas.snapshot.manifest.counts.model_dump(),
        "models": {
            model: get_result_names(unfiltered_atlas.recommend(user, model=model, k=3))
            for model in models
        },
        "methods": {
            method: get_result_names(unfiltered_atlas.similar(subreddit, method=method, k=3))
            for method in methods
        },
    }


def list_section_classes(base=Section):
    return [
        section_class
        for subclass in base.__subclasses__()
        for section_class in (subclass, *list_section_classes(subclass))
    ]


def list_numbers(document):
    """Return every number in the nested dictionaries of `document`."""
    if isinstance(document, dict):
        return [number for value in document.values() for number in list_numbers(value)]
    return [document] if type(document) in (int, float) else []


@pytest.fixture
def full_evidence(monkeypatch):
    """Give every candidate full evidence, as it had when the answers of format 2 were recorded."""
    monkeypatch.setattr(
        hybrid_recommender,
        "compute_evidence",
        lambda tables, history, candidates, overlaps: np.ones(len(candidates), np.float32),
    )


def test_current_format_has_an_archive():
    assert CURRENT_ARCHIVE in DATA_ARCHIVES


@pytest.mark.parametrize("archive_name", DATA_ARCHIVES)
def test_stored_directory_gives_recorded_answers_and_rebuilds(
    archive_name, tmp_path, monkeypatch, request
):
    if archive_name != CURRENT_ARCHIVE:
        request.getfixturevalue("full_evidence")
    snapshot_directory = extract_snapshot(archive_name, tmp_path)
    expected = json.loads((tmp_path / "answers.json").read_text())
    atlas = AtlasWrapper(snapshot_directory)
    predict = hybrid_recommender.predict
    ranker_calls = []
    monkeypatch.setattr(
        hybrid_recommender,
        "predict",
        lambda *arguments: ranker_calls.append(arguments) or predict(*arguments),
    )

    actual = collect_answers(atlas, expected["models"], expected["methods"])

    if archive_name == FORMAT_1_ARCHIVE:
        # The conversion retrains these, which may swap close candidates.
        for group, name in (("models", "hybrid"), ("methods", "svd")):
            assert len(set(actual[group].pop(name)) & set(expected[group].pop(name))) >= 2
    assert actual == expected
    assert ranker_calls
    assert atlas.user(atlas.snapshot.users.get_name(0))["keywords"]
    assert atlas.map()["results"]
    entry_names = {path.name for path in snapshot_directory.iterdir()}
    assert entry_names == {"communities", "people", "manifest.json"}
    rebuilt_atlas = AtlasWrapper(build_snapshot(Settings(data=tmp_path), BuildPlan()))
    assert rebuilt_atlas.snapshot.manifest.counts.model_dump() == expected["counts"]


def test_snapshot_without_details_section_has_null_details(tmp_path):
    atlas = AtlasWrapper(extract_snapshot(FORMAT_2_ARCHIVE, tmp_path))
    (result,) = atlas.search("nba", k=1, details=True)["results"]
    assert [result[field] for field in ("title", "description", "subscribers")] == [None] * 3


def test_every_format_2_config_value_survives(tmp_path):
    """Each stored number gets a distinct value, so one that takes its default is detected."""
    snapshot_directory = extract_snapshot(FORMAT_2_ARCHIVE, tmp_path)
    manifest = json.loads((snapshot_directory / "manifest.json").read_text())
    distinct_values = iter(range(100_001, 200_000))

    def replace_numbers(config):
        for key, value in config.items():
            if isinstance(value, dict):
                replace_numbers(value)
            elif type(value) in (int, float):
                config[key] = next(distinct_values)

    configs = {
        name: metadata["config"]
        for name, metadata in manifest["facts"].items()
        if "config" in metadata
    }
    replace_numbers(configs)
    (snapshot_directory / "manifest.json").write_text(json.dumps(manifest))
    for key in REMOVED_ANALOGY_KEYS:
        del configs["svd"]["analogy"][key]
    del configs["hybrid"]["names_weight"]  # Names are no longer a term of the first stage.

    atlas = AtlasWrapper(snapshot_directory)
    for model in get_args(ModelName):  # Imports the modules that define the models' sections.
        load_recommender_class(model)
    classes = {
        section_class.name: section_class
        for section_class in list_section_classes()
        if section_class.__module__.startswith("subatlas.")
    }

    assert len(configs) >= 10
    for name, config in configs.items():
        loaded_config = atlas.snapshot.open_section(classes[name]).config.model_dump()
        assert set(list_numbers(config)) <= set(list_numbers(loaded_config)), name


def test_every_format_2_file_is_read_without_change(tmp_path):
    snapshot_directory = extract_snapshot(FORMAT_2_ARCHIVE, tmp_path)
    manifest_bytes = (snapshot_directory / "manifest.json").read_bytes()

    snapshot = Snapshot(snapshot_directory)

    snapshot.verify_checksums()
    assert set(snapshot.file_paths.values()) == set(snapshot_directory.rglob("*.npy"))
    stored_counts = np.load(snapshot_directory / "communities/subreddits/users.npy")
    np.testing.assert_array_equal(snapshot.user_counts, stored_counts)
    assert (snapshot_directory / "manifest.json").read_bytes() == manifest_bytes


def test_unknown_config_field_is_an_error(tmp_path):
    snapshot_directory = extract_snapshot(CURRENT_ARCHIVE, tmp_path)
    manifest = json.loads((snapshot_directory / "manifest.json").read_text())
    manifest["facts"]["svd"]["config"]["max_cells"] = 1
    (snapshot_directory / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(NoSnapshot, match="max_cells"):
        Snapshot(snapshot_directory).open_section(SvdModel)


@pytest.mark.parametrize("archive_name", [FORMAT_1_ARCHIVE, FORMAT_2_ARCHIVE])
def test_old_store_keeps_its_counts_and_fingerprint(archive_name, tmp_path):
    extract_archive(archive_name, tmp_path)
    manifest_path = tmp_path / "store/manifest.json"
    manifest = json.loads(manifest_path.read_text())
    (entry,) = manifest["parts"]
    entry |= {"stamp": "1:2:/dump", "records": 607, "rejected": 3, "skipped": {"no date": 4}}
    manifest_path.write_text(json.dumps(manifest))

    (part,) = Store(tmp_path).parts

    assert (part.record_count, part.kept_count, part.rejected_count) == (607, entry["kept"], 3)
    assert (part.skipped_counts, part.last_path) == ({"no date": 4}, Path("/dump"))


def test_old_tigergraph_record_is_read(tmp_path):
    registry = PushRegistry(tmp_path)
    registry.path.parent.mkdir()
    registry.path.write_text('[{"url": "u", "graph": "g", "users": 7, "tombstones_applied": 2}]')
    assert registry.read_records() == [PushRecord("u", "g", 7, 2)]


def test_published_format_2_atlas_gives_recorded_answers(tmp_path, full_evidence):
    extract_archive(PUBLISHED_ARCHIVE, tmp_path)
    expected = json.loads((tmp_path / "answers.json").read_text())
    atlas = AtlasWrapper(tmp_path)
    assert get_result_names(atlas.similar("nba", k=5)) == expected["similar"]
    assert get_result_names(atlas.recommend_for("nba", k=5)) == expected["recommend"]


@pytest.mark.parametrize(
    ("archive_name", "stored_format"), [(FORMAT_1_ARCHIVE, 1), (FORMAT_2_ARCHIVE, 2)]
)
def test_read_only_snapshot_opens_unchanged(archive_name, stored_format, tmp_path, monkeypatch):
    snapshot_directory = extract_snapshot(archive_name, tmp_path).rename(tmp_path / "copy")
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK and Path(path).exists())
    assert AtlasWrapper(snapshot_directory).recommend_for("nba")["results"]
    assert read_format(snapshot_directory) == stored_format


def test_interrupted_conversion_loses_nothing(tmp_path, monkeypatch):
    snapshot_directory = extract_snapshot(FORMAT_1_ARCHIVE, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(SnapshotWriter, "write_manifest", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            AtlasWrapper(snapshot_directory)
    assert read_format(snapshot_directory) == 1
    assert AtlasWrapper(snapshot_directory).similar("nba")["results"]
    assert read_format(snapshot_directory) == SNAPSHOT_FORMAT


@pytest.mark.parametrize("archive_name", DATA_ARCHIVES)
def test_forget_erases_user_from_any_format(archive_name, tmp_path):
    snapshot_directory = extract_snapshot(archive_name, tmp_path)
    user = "amber_otter_0"
    Tombstones(tmp_path).add_user(user)
    assert AtlasWrapper(snapshot_directory).snapshot.users.find_index(user) is not None
    with pytest.raises(UnknownName):
        AtlasWrapper(snapshot_directory).recommend(user)

    forget_user(user, Settings(data=tmp_path))

    paths = (path for path in tmp_path.glob("snapshots/**/*") if path.is_file())
    assert not any(user.encode() in path.read_bytes() for path in paths)
    erased_atlas = AtlasWrapper(SnapshotRepository(tmp_path).get_current())
    erased_atlas.snapshot.verify_checksums()
    assert erased_atlas.recommend_for("nba")["results"]


def write_current_archive():
    """Build a small simulated data directory, and save it with its answers as `CURRENT_ARCHIVE`."""
    with TemporaryDirectory() as temporary_directory:
        dump_path = Path(temporary_directory, "simulated.json")
        data_directory = Path(temporary_directory, "data")
        write_dump(dump_path, comments=600, users=60, subreddits=24)
        with dump_path.open() as sys.stdin:  # So that no path is recorded.
            ingest_files([Path("-")], data_directory, simulated=True)
        settings = Settings(data=data_directory, cooccurrence_min_comments=1, text_encoder="")
        atlas = AtlasWrapper(build_snapshot(settings, BuildPlan()))
        answers = collect_answers(atlas, get_args(ModelName), get_args(MethodName))
        (data_directory / "answers.json").write_text(json.dumps(answers))
        with tarfile.open(FORMAT_FIXTURES_DIRECTORY / CURRENT_ARCHIVE, "w:xz") as archive:
            archive.add(data_directory, arcname=".")


if __name__ == "__main__":
    write_current_archive()
