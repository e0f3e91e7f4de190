"""The page's map: labels, gestures, the camera position in the URL, and tooltips."""

import re
from itertools import combinations

import pytest
from playwright.sync_api import expect

from subatlas.api.page import WEB_DIRECTORY
from subatlas.plot.charts.base import COLOURS
from tests.support.page_actions import (
    get_camera_position,
    get_centre,
    locate_heading,
    locate_map_label,
    wait_for_redraw,
)

SUBREDDIT_LABELS = "#labels a:not(.cluster)"
CLUSTER_LABELS = "#labels .cluster"
INPUT_LABELS = "#labels .input"
MARKER_OFFSET_PIXELS = 14


def get_marker_centre(page, subreddit):
    """Return the x and y of the highlighted marker of `subreddit`, which is below its label."""
    x, y = get_centre(locate_map_label(page, subreddit))
    return x, y + MARKER_OFFSET_PIXELS


def test_palette_matches_report_colours():
    page_colours = re.findall(r"#\w{6}", (WEB_DIRECTORY / "palette.js").read_text())
    assert tuple(page_colours[: len(COLOURS)]) == COLOURS


def test_labels_do_not_overlap_and_link_to_their_subreddits(page, dense_atlas):
    points = dense_atlas.map()["results"]
    page.goto(f"/?at={points[0]['x']}_{points[0]['y']}_2.7")
    labels = page.locator(SUBREDDIT_LABELS)
    expect(labels.nth(1)).to_be_visible()
    boxes = labels.evaluate_all("links => links.map(link => link.getBoundingClientRect().toJSON())")
    assert len(boxes) < len(points) / 4
    for first, second in combinations(boxes, 2):
        is_disjoint_in_x = first["right"] <= second["left"] or second["right"] <= first["left"]
        is_disjoint_in_y = first["bottom"] <= second["top"] or second["bottom"] <= first["top"]
        assert is_disjoint_in_x or is_disjoint_in_y
    for subreddit in labels.all_text_contents()[:5]:
        page.mouse.click(*get_centre(locate_map_label(page, subreddit)))
        expect(locate_heading(page)).to_have_text(f"r/{subreddit}")
        page.go_back()
        expect(page.locator(INPUT_LABELS)).to_have_count(0)


def test_drag_is_not_a_click_and_persists_across_reload_and_back(page):
    page.goto("/?subreddit=nba")
    label = locate_map_label(page, "nba")
    x, y = get_centre(label)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 30, y + 20, steps=4)
    page.mouse.up()
    wait_for_redraw(page)
    expected_centre = pytest.approx((x + 30, y + 20), abs=2)
    assert get_camera_position(page)
    assert get_centre(label) == expected_centre
    page.reload()
    assert get_centre(label) == expected_centre
    page.get_by_role("link", name="Algebra").click()
    expect(page.locator(INPUT_LABELS)).to_have_count(0)
    page.go_back()
    assert get_centre(page.locator(INPUT_LABELS)) == expected_centre


def test_pinch_zooms_about_touch_midpoint(phone_page):
    phone_page.goto("/?at=0_0_2")
    expect(phone_page.locator("#labels a").first).to_be_visible()
    x, y = get_centre(phone_page.locator("#map-viewport"))
    devtools_session = phone_page.context.new_cdp_session(phone_page)

    def dispatch_touch(event_type, x_offsets):
        touch_points = [
            {"x": x + x_offset, "y": y, "id": index} for index, x_offset in enumerate(x_offsets)
        ]
        devtools_session.send(
            "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points}
        )

    dispatch_touch("touchStart", [-30, 30])
    dispatch_touch("touchMove", [-45, 45])
    dispatch_touch("touchMove", [-60, 60])
    dispatch_touch("touchEnd", [])
    phone_page.wait_for_url("**_4")
    assert get_camera_position(phone_page) == pytest.approx([0, 0, 4], abs=0.1)


def test_zoom_in_centres_selected_subreddit_and_keys_pan_and_zoom(page, dense_atlas):
    nba_point = next(point for point in dense_atlas.map()["results"] if point["subreddit"] == "nba")
    page.goto("/?subreddit=nba&at=0_0_1")
    page.get_by_role("button", name="Zoom in").click()
    page.wait_for_url("**_2")
    assert get_camera_position(page) == pytest.approx([nba_point["x"], nba_point["y"], 2], abs=0.01)
    # Pan toward the map's centre, where the camera is not clamped.
    page.locator("#map-viewport").press("ArrowLeft" if nba_point["x"] > 0 else "ArrowRight")
    page.keyboard.press("-")
    page.wait_for_url("**_1")
    camera_x, _, _ = get_camera_position(page)
    assert abs(camera_x) != pytest.approx(abs(nba_point["x"]), abs=0.1)


def test_tooltip_shows_only_for_mouse_and_clears_on_navigation(page, phone_page):
    page.goto("/?subreddit=proED")
    page.mouse.move(*get_marker_centre(page, "proED"))
    expect(page.get_by_role("tooltip")).to_contain_text("sensitive")
    expect(locate_map_label(page, "proED")).to_have_class(re.compile("sensitive"))
    page.get_by_role("link", name="Axes").press("Enter")
    expect(page.locator("#tooltip")).to_be_empty()

    phone_page.goto("/?left=nba&right=woodworking")
    phone_page.touchscreen.tap(*get_marker_centre(phone_page, "nba"))
    expect(locate_heading(phone_page)).to_contain_text("r/")
    expect(phone_page.locator("#tooltip")).to_be_empty()


def test_cluster_labels_hide_at_high_zoom_and_selection_dims_other_clusters(page, dense_atlas):
    largest_point = dense_atlas.map()["results"][0]
    page.goto(f"/?at={largest_point['x']}_{largest_point['y']}_4")
    expect(page.locator(SUBREDDIT_LABELS).first).to_be_visible()
    expect(page.locator(CLUSTER_LABELS)).to_have_count(0)
    page.get_by_role("button", name="Whole map").click()
    page.locator(CLUSTER_LABELS).first.click()
    expect(page.locator("#result-panel")).to_contain_text("A region of")
    cluster_name = locate_heading(page).text_content()
    (selected_cluster,) = (
        cluster for cluster in dense_atlas.clusters()["results"] if cluster["name"] == cluster_name
    )
    page.get_by_role("button", name="Whole map").click()
    expect(page.locator("#labels .dimmed").first).to_be_visible()
    undimmed_names = set(page.locator(f"{SUBREDDIT_LABELS}:not(.dimmed)").all_text_contents())
    assert undimmed_names
    assert undimmed_names <= set(selected_cluster["members"])


def test_unmapped_subreddit_shows_message(tab, server_url):
    tab.page.goto(f"{server_url}/?subreddit=tiny_subreddit")
    expect(tab.page.locator("#result-panel")).to_contain_text("It is not on the map")
    expect(tab.page.locator("#map-status")).to_have_text("Not on the map: tiny_subreddit.")
