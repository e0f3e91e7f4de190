"""A missing Chromium skips the browser tests for a developer, and fails them in CI."""

from types import SimpleNamespace

import pytest

from tests.support.browser import require_chromium


@pytest.mark.parametrize(
    ("ci_value", "is_option_set", "expected_outcome"),
    [
        ("", False, pytest.skip.Exception),
        ("true", False, pytest.fail.Exception),
        ("", True, pytest.fail.Exception),
    ],
)
def test_missing_chromium_fails_only_when_required(
    ci_value, is_option_set, expected_outcome, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CI", ci_value)
    config = SimpleNamespace(getoption={"--require-browser": is_option_set}.get)
    # Catch both outcomes, because an uncaught skip would not fail this test.
    outcomes = (pytest.skip.Exception, pytest.fail.Exception)
    with pytest.raises(outcomes, match="`chromium` is not on the PATH") as raised:
        require_chromium(config)
    assert raised.type is expected_outcome
