"""Streaming serialisers for undirected graphs in GraphML and GEXF.

They yield XML in chunks, because graph libraries build the whole document in memory.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from xml.sax.saxutils import escape, quoteattr

GraphNode = tuple[str, Mapping[str, Any]]
"""(node id, attributes)."""
GraphEdge = tuple[str, str, Mapping[str, Any]]
"""(source id, target id, attributes)."""
AttributeTypes = Mapping[str, str]
"""Attribute name → XML type, such as "string", "long" or "double"."""

XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
GEXF_NAMESPACE = "http://www.gexf.net/1.2draft"
GEXF_BUILTIN_ATTRIBUTES = ("label", "size", "x", "y")
"""Node attributes for which GEXF has dedicated syntax."""


def serialize_graphml(
    nodes: Iterable[GraphNode],
    node_types: AttributeTypes,
    edges: Iterable[GraphEdge],
    edge_types: AttributeTypes,
) -> Iterator[str]:
    """Yield a GraphML document. `node_types` and `edge_types` declare the attributes."""
    yield XML_DECLARATION + '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for element, attribute_types in (("node", node_types), ("edge", edge_types)):
        for name, xml_type in attribute_types.items():
            yield f'<key id="{name}" for="{element}" attr.name="{name}" attr.type="{xml_type}"/>\n'
    yield '<graph edgedefault="undirected">\n'
    for node_id, attributes in nodes:
        yield f"<node id={quoteattr(node_id)}>{_format_graphml_data(attributes)}</node>\n"
    for source, target, attributes in edges:
        endpoints = _format_endpoints(source, target)
        yield f"<edge {endpoints}>{_format_graphml_data(attributes)}</edge>\n"
    yield "</graph>\n</graphml>\n"


def serialize_gexf(
    nodes: Iterable[GraphNode], node_types: AttributeTypes, edges: Iterable[GraphEdge]
) -> Iterator[str]:
    """Yield a GEXF 1.2 document, in which each node's label is its id.

    Each node needs the attributes `x`, `y` and `size`, and each edge needs `weight`.
    """
    custom_names = [name for name in node_types if name not in GEXF_BUILTIN_ATTRIBUTES]
    yield XML_DECLARATION
    yield f'<gexf xmlns="{GEXF_NAMESPACE}" xmlns:viz="{GEXF_NAMESPACE}/viz" version="1.2">\n'
    yield '<graph defaultedgetype="undirected">\n<attributes class="node">\n'
    for name in custom_names:
        yield f'<attribute id="{name}" title="{name}" type="{node_types[name]}"/>\n'
    yield "</attributes>\n<nodes>\n"
    for node_id, attributes in nodes:
        yield f"<node id={quoteattr(node_id)} label={quoteattr(node_id)}><attvalues>"
        for name in custom_names:
            yield f'<attvalue for="{name}" value={quoteattr(str(attributes[name]))}/>'
        yield '</attvalues><viz:position x="{x}" y="{y}" z="0"/>'.format_map(attributes)
        yield f'<viz:size value="{attributes["size"]}"/></node>\n'
    yield "</nodes>\n<edges>\n"
    for edge_id, (source, target, attributes) in enumerate(edges):
        endpoints = _format_endpoints(source, target)
        yield f'<edge id="{edge_id}" {endpoints} weight="{attributes["weight"]}"/>\n'
    yield "</edges>\n</graph>\n</gexf>\n"


def _format_graphml_data(attributes: Mapping[str, Any]) -> str:
    """Return one `<data>` element for each of `attributes`."""
    return "".join(
        f'<data key="{name}">{escape(str(value))}</data>' for name, value in attributes.items()
    )


def _format_endpoints(source: str, target: str) -> str:
    """Return the `source` and `target` XML attributes of an edge."""
    return f"source={quoteattr(source)} target={quoteattr(target)}"
