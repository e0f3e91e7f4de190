"""Renders a chart as an SVG element that can share an HTML page with others."""

from io import BytesIO
from xml.etree import ElementTree

from subatlas.plot.charts.base import Chart, escape_label, freeze_layout
from subatlas.plot.output import create_figure, save_figure

WIDTH_INCHES_BY_SCREEN = {"narrow": 4.3, "wide": 11.0}
"""A narrow chart is legible on a phone, and fills one of the two columns on a wide screen."""
XLINK_HREF = "{http://www.w3.org/1999/xlink}href"


def render_svg(chart: Chart, element_id: str, title: str, screen: str = "narrow") -> str:
    """Return `chart` as an `<svg>` element with the accessible name `title`. Its text is escaped.

    `screen` is a key of `WIDTH_INCHES_BY_SCREEN`, and becomes the element's class.
    """
    document = BytesIO()
    figure = create_figure(chart, WIDTH_INCHES_BY_SCREEN[screen])
    freeze_layout(figure)  # With a layout engine, `savefig` draws the figure twice.
    save_figure(figure, document, "svg")
    root = ElementTree.fromstring(document.getvalue())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # HTML has no namespace prefixes.
    for metadata in root.findall("metadata"):
        root.remove(metadata)
    if screen == "wide":  # A touch screen cannot show tooltips.
        _add_tooltips(root, chart.get_tooltips())
    _prefix_ids(root, f"{element_id}-{screen}-")
    view_box = root.attrib["viewBox"]
    root.attrib = {"viewBox": view_box, "class": screen, "role": "img", "aria-label": title}
    return ElementTree.tostring(root, encoding="unicode")


def _add_tooltips(root: ElementTree.Element, tooltips_by_id: dict[str, list[str]]) -> None:
    """Add a `<title>` to each marker of the groups in `tooltips_by_id`."""
    for group_id, tooltips in tooltips_by_id.items():
        group_path = f".//g[@id='{group_id}']"
        # matplotlib writes a marker as a path, or as a reference to one if that is shorter.
        markers = root.findall(f"{group_path}//use") or root.findall(f"{group_path}/path")
        for marker, tooltip in zip(markers, tooltips, strict=True):
            ElementTree.SubElement(marker, "title").text = escape_label(tooltip)


def _prefix_ids(root: ElementTree.Element, prefix: str) -> None:
    """Add `prefix` to each id and reference, and remove the indentation and the groups' ids."""
    for element in root.iter():
        attributes = element.attrib
        element.tail = None
        if element.tag == "g":
            element.text = None
            attributes.pop("id", None)
        if "id" in attributes:
            attributes["id"] = prefix + attributes["id"]
        if XLINK_HREF in attributes:
            attributes["href"] = attributes.pop(XLINK_HREF).replace("#", f"#{prefix}")
        if "clip-path" in attributes:
            attributes["clip-path"] = attributes["clip-path"].replace("#", f"#{prefix}")
