"""Builds a request model from the path and query string of an HTTP request."""

from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any, get_origin, get_type_hints
from urllib.parse import parse_qs

from fastapi import Request, Response
from fastapi.routing import APIRoute

from subatlas.errors import BadQuestion
from subatlas.query import requests


class RequestModelRoute(APIRoute):
    """A route for an endpoint `(http_request, request)`, where `request` is a request model.

    For GET it validates all parameters in one call to pydantic. FastAPI's own handler visits every
    field in Python, present or not, which takes longer than most queries do.
    """

    @cached_property
    def request_class(self) -> type[requests.BaseRequest]:
        """The model that the endpoint's `request` parameter is annotated with."""
        annotation: type[requests.BaseRequest] = get_type_hints(self.endpoint)["request"]
        return annotation

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return the function that validates an HTTP request and calls the endpoint."""
        request_class = self.request_class
        if request_class.http_method != "GET":
            return super().get_route_handler()
        path_field = request_class.path_field
        repeatable_fields = {
            name
            for name, field in request_class.model_fields.items()
            if get_origin(field.annotation) is tuple
        }

        async def handle_request(http_request: Request) -> Response:
            query_string = http_request.scope["query_string"].decode("latin-1")
            # If a parameter that takes one value is repeated, the last value wins.
            parameters = {
                name: values if name in repeatable_fields else values[-1]
                for name, values in parse_qs(query_string, keep_blank_values=True).items()
            }
            if path_field:
                if path_field in parameters:  # Only the path may set this field.
                    raise BadQuestion(request_class.describe_unknown_parameter(path_field))
                parameters[path_field] = _check_name_length(*http_request.path_params.values())
            response: Response = await self.endpoint(
                http_request, request_class.from_parameters(**parameters)
            )
            return response

        return handle_request


def _check_name_length(name: str) -> str:
    """Return the path parameter `name`. Raises `BadQuestion` if it is too long."""
    if len(name) > requests.MAX_PREFIXED_NAME_LENGTH:
        raise BadQuestion(f"name: takes {requests.MAX_PREFIXED_NAME_LENGTH} characters at most")
    return name
