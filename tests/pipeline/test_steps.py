"""The table of build steps, and the plans that select from it."""

import pytest

from subatlas.choices import STEP_NAMES
from subatlas.pipeline.build import build_snapshot
from subatlas.pipeline.plan import BuildPlan
from subatlas.pipeline.steps import BUILD_STEPS
from subatlas.settings import Settings
from subatlas_loaders.common.errors import SubatlasError
from tests.support.factories import create_test_store, make_comment_line


def test_command_line_step_names_are_the_optional_steps():
    optional_names = [name for name, build_step in BUILD_STEPS.items() if build_step.is_optional]
    assert sorted(STEP_NAMES) == sorted(optional_names)


def test_requirements_precede_their_step():
    earlier_names = set()
    for name, build_step in BUILD_STEPS.items():
        assert earlier_names.issuperset(build_step.requires), name
        earlier_names.add(name)


def test_only_adds_transitive_requirements_unless_skipped():
    plan = BuildPlan(only=["network"], skip=["text"])
    step_names = [build_step.name for build_step in plan.steps]
    assert step_names == ["replies", "flags", "users", "network"]
    assert set(plan.unselected_step_names) == set(STEP_NAMES) - {*step_names, "text"}


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"hybrid_without": ["unknown"]}, "hybrid_without takes .*; not unknown"),
        ({"word_vectors": "missing.txt"}, "Cannot read word vectors from missing.txt"),
    ],
)
def test_invalid_setting_fails_before_the_store_is_read(
    tmp_path, capsys, overrides, expected_message
):
    settings = Settings(
        data=create_test_store(tmp_path, make_comment_line("a", "ada")), **overrides
    )
    with pytest.raises(SubatlasError, match=expected_message):
        build_snapshot(settings, BuildPlan())
    assert "Reading the store" not in capsys.readouterr().err
    build_snapshot(settings, BuildPlan(only=["popularity"]))  # No selected step uses the setting.
