"""The generated command reference is current, and the manual's links resolve."""

import re
import runpy

import pytest

from tests.support.paths import REPOSITORY_ROOT

PAGE_PATHS = sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])


def list_anchors(page_path):
    """Return the anchor that GitHub gives each heading of the page."""
    headings = re.findall(r"^#+ (.+)$", page_path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_command_reference_is_current():
    script = runpy.run_path(str(REPOSITORY_ROOT / "scripts/write_cli_reference.py"))
    reference = script["render_reference"]()
    assert "## subatlas evaluate analogies" in reference
    assert script["REFERENCE_PATH"].read_text("utf-8") == reference, (
        "Run scripts/write_cli_reference.py."
    )


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve(page_path):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page_path.read_text("utf-8"))
    for relative_path, anchor in links:
        target_path = page_path.parent / relative_path if relative_path else page_path
        assert target_path.exists(), relative_path
        assert not anchor or anchor in list_anchors(target_path), f"{relative_path}#{anchor}"
