"""Playwright actions and locators for the web page."""

from urllib.parse import parse_qs, urlsplit

from tests.support.servers import run_server_process


def serve_atlas(atlas, **popen_options):
    """Return a context manager that runs `subatlas serve` on the data directory of `atlas`."""
    return run_server_process("serve", "--data", atlas.data_directory, **popen_options)


def submit_field(page, label, text):
    """Type `text` into the input with `label`, and press Enter."""
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def locate_heading(page):
    """Locate the heading of the result panel."""
    return page.locator("#result-panel h2")


def locate_ranking_links(page):
    """Locate the subreddit links of the first ranked list."""
    return page.locator(".ranking").first.get_by_role("link")


def locate_map_label(page, subreddit):
    """Locate the map's label of `subreddit`."""
    return page.locator("#labels").get_by_text(subreddit, exact=True)


def get_centre(locator):
    """Return the x and y of the centre of `locator`, in pixels."""
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def get_camera_position(page):
    """Wait until the URL has the parameter `at`, and return its x, y and zoom."""
    page.wait_for_url("**at=*")
    position_text = parse_qs(urlsplit(page.url).query)["at"][0]
    return [float(value) for value in position_text.split("_")]


def wait_for_redraw(page):
    """Wait for two animation frames, so that any redraw that was scheduled has run."""
    page.evaluate(
        "new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))"
    )


def call_page_api(page, path, parameters):
    """Return the response of the page's own `callApi` for the route `path` with `parameters`."""
    return page.evaluate(
        """async ([path, parameters]) => {
            const { callApi } = await import("./static/api.js");
            return callApi(path, parameters);
        }""",
        [path, parameters],
    )


def get_values_by_subreddit(response, field="score"):
    """Return the `field` of each result in `response`, by the result's subreddit."""
    return {result["subreddit"]: result[field] for result in response["results"]}
