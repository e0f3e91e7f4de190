"""Adds to the OpenAPI schema what FastAPI cannot infer from the endpoints' signatures.

`app.openapi()` returns a cached dict, so changes to it appear in `/openapi.json`.
"""

import json

from fastapi import FastAPI

from subatlas.api.auth import UNAUTHENTICATED_PATH_PATTERN
from subatlas.api.validation import RequestModelRoute
from subatlas.api.write_routes import WRITE_TAG
from subatlas.query.requests import MAX_PREFIXED_NAME_LENGTH

COMMON_ERROR_DESCRIPTIONS = {
    "400": "The request is not valid HTTP, its body is not UTF-8, or its Host is not allowed",
    "408": "The request did not arrive in time",
    "500": "The server failed, and its log has the traceback",
}
NAME_SCHEMA = {"type": "string", "maxLength": MAX_PREFIXED_NAME_LENGTH, "title": "Name"}
ID_SCHEMA = {"type": "integer", "minimum": 0, "title": "Id"}
BODY_ERROR_DESCRIPTIONS = {"413": "The body exceeds 1 MiB"}
ERROR_CONTENT = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorResponse"}}}
REQUEST_ID_HEADERS = {
    "X-Request-ID": {"description": "The request's id in the log", "schema": {"type": "string"}}
}
ETAG_HEADERS = {
    "ETag": {"description": "The value to send as If-None-Match", "schema": {"type": "string"}}
}


def declare_path_parameters(app: FastAPI) -> None:
    """Declare each request model's `path_field` as its path parameter.

    FastAPI lists every field of the model as a query parameter.
    """
    operations_by_path = app.openapi()["paths"]
    for route in app.routes:
        if not isinstance(route, RequestModelRoute) or not route.request_class.path_field:
            continue
        operation = operations_by_path[route.path_format]["get"]
        (name,) = route.param_convertors
        schema = NAME_SCHEMA if name == "name" else ID_SCHEMA
        path_parameter = {"name": name, "in": "path", "required": True, "schema": schema}
        query_parameters = [
            parameter
            for parameter in operation["parameters"]
            if parameter["name"] != route.request_class.path_field
        ]
        operation["parameters"] = [path_parameter, *query_parameters]


def declare_api_key(app: FastAPI, is_required: bool) -> None:
    """Declare bearer authentication, which is optional for reads unless `is_required`.

    `AccessControlMiddleware` enforces it, before routing can reveal which paths exist.
    """
    schema = app.openapi()
    schema["components"]["securitySchemes"] = {"apiKey": {"type": "http", "scheme": "bearer"}}
    security_requirements: list[dict[str, list[str]]] = [{"apiKey": []}]
    if not is_required:
        security_requirements.append({})  # An empty requirement allows anonymous access.
    for path, operations in schema["paths"].items():
        needs_key = not UNAUTHENTICATED_PATH_PATTERN.fullmatch(path)
        for operation in operations.values():
            operation["security"] = security_requirements if needs_key else []
            if WRITE_TAG in operation.get("tags", ()):
                operation["security"] = security_requirements[:1]


def declare_common_responses(app: FastAPI) -> None:
    """Declare the statuses and headers that come from outside the endpoints."""
    operations_by_path = app.openapi()["paths"]
    for operations in operations_by_path.values():
        for operation in operations.values():
            body_errors = BODY_ERROR_DESCRIPTIONS if "requestBody" in operation else {}
            responses = {
                status: {"description": description, "content": ERROR_CONTENT}
                for status, description in (COMMON_ERROR_DESCRIPTIONS | body_errors).items()
            }
            operation["responses"] = {
                status: {**response, "headers": REQUEST_ID_HEADERS}
                for status, response in sorted((responses | operation["responses"]).items())
            }
    for route in app.routes:
        if isinstance(route, RequestModelRoute) and route.request_class.is_cacheable:
            responses = operations_by_path[route.path_format]["get"]["responses"]
            responses["304"] = {"description": "If-None-Match has the current ETag"}
            for status in ("200", "304"):
                responses[status]["headers"] = REQUEST_ID_HEADERS | ETAG_HEADERS


def move_defaults_to_descriptions(app: FastAPI) -> None:
    """State the default of each field of a body in its description, instead of in `default`.

    openapi-typescript makes a property that has a `default` required, even in a request.
    """
    for schema in app.openapi()["components"]["schemas"].values():
        for field in schema.get("properties", {}).values():
            if "default" in field:
                sentence = f"Default: `{json.dumps(field.pop('default'))}`."
                field["description"] = f"{field.get('description', '')} {sentence}".lstrip()
