"""The example values in the OpenAPI schema, with which "Try it out" in `/docs` succeeds."""

from typing import Any

from fastapi import FastAPI

from subatlas.query.atlas import Atlas
from subatlas.query.requests import BatchRequest

STARTER_EXAMPLE = {"summary": "A starter list", "value": {"queries": [{"k": 5, "details": True}]}}
"""Names no subreddit and no user, so it is valid for any data."""
NAME_INDEX_BY_PARAMETER = {
    "name": 0,
    "q": 0,
    "plus": 0,
    "left": 0,
    "right": 1,
    "a": 0,
    "b": 1,
    "source": 0,
    "target": 1,
}
"""For each required parameter that names a subreddit, which example name it takes."""


def declare_examples(app: FastAPI, may_name_subreddits: bool) -> None:
    """Make `app.openapi` include examples.

    With `may_name_subreddits`, they have the two largest visible subreddits of the snapshot in
    service. The schema needs no API key, so it must be false if the data needs one.
    """
    schema = app.openapi()

    def get_schema() -> dict[str, Any]:
        _set_examples(
            schema, _list_example_names(app.state.reloader.atlas) if may_name_subreddits else []
        )
        return schema

    app.openapi = get_schema  # type: ignore[method-assign]


def _list_example_names(atlas: Atlas) -> list[str]:
    """Return two subreddits that lists may show, or none if `atlas` has fewer."""
    (visible_rows,) = (~atlas.visibility.get_hidden_mask(False, False)).nonzero()
    return atlas.snapshot.subreddits.get_names(visible_rows[:2]) if len(visible_rows) > 1 else []


def _set_examples(schema: dict[str, Any], names: list[str]) -> None:
    """Replace the examples in `schema` by ones that use `names`, which may be empty."""
    batch_examples = {"starter": STARTER_EXAMPLE}
    if names:
        query = {"likes": {names[0]: 20}, "dislike": [names[1]], "k": 5}
        batch_examples["likes"] = {"summary": "Weighted likes", "value": {"queries": [query]}}
    request_body = schema["paths"][BatchRequest.route_path]["post"]["requestBody"]
    request_body["content"]["application/json"]["examples"] = batch_examples

    for path, operations in schema["paths"].items():
        operation = operations.get("get", {})
        if path.startswith("/users"):
            continue
        for parameter in operation.get("parameters", ()):
            parameter.pop("example", None)
            if names and parameter["required"] and parameter["name"] in NAME_INDEX_BY_PARAMETER:
                name = names[NAME_INDEX_BY_PARAMETER[parameter["name"]]]
                parameter["example"] = [name] if parameter["schema"]["type"] == "array" else name
