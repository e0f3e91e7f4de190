"""Generates a command's options from a request model, so that they are declared once."""

import inspect
from collections.abc import Callable, Collection
from datetime import date, datetime
from functools import wraps
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from subatlas.query.requests import BaseRequest, Metavar, UtcDatetime

Command = Callable[..., None]
KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY


def add_request_options(
    request_class: type[BaseRequest], *positional_fields: str, text_field: str | None = None
) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's `request` parameter with command-line options.

    Typer sees an option for each field of `request_class`, and the command receives the validated
    request. `positional_fields` become positional arguments instead. `text_field` takes all the
    remaining arguments, joined with spaces.
    """

    def wrap_command(command: Command) -> Command:
        @wraps(command)
        def run_command(**arguments: Any) -> None:
            field_values = {name: arguments.pop(name) for name in request_class.model_fields}
            if text_field:
                field_values[text_field] = " ".join(field_values[text_field])
            command(request=request_class.from_parameters(**field_values), **arguments)

        parameters = []
        for parameter in inspect.signature(command).parameters.values():
            if parameter.name == "request":
                parameters += _build_parameters(request_class, positional_fields, text_field)
            else:
                # Keyword-only parameters may come in any order, with or without defaults.
                parameters.append(parameter.replace(kind=KEYWORD_ONLY))
        # Typer reads both the signature and the annotations.
        vars(run_command)["__signature__"] = inspect.Signature(parameters)
        run_command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        return run_command

    return wrap_command


def _build_parameters(
    request_class: type[BaseRequest], positional_fields: Collection[str], text_field: str | None
) -> list[inspect.Parameter]:
    """Return a Typer argument or option for each field of `request_class`."""
    parameters = []
    for name, field in request_class.model_fields.items():
        if name == text_field:
            parameters.append(_build_argument(name, field, list[str], metavar="TEXT"))
        elif name in positional_fields:
            parameters.append(_build_argument(name, field, field.annotation))
        else:
            parameters.append(_build_option(name, field))
    return parameters


def _build_argument(
    name: str, field: FieldInfo, value_type: Any, metavar: str | None = None
) -> inspect.Parameter:
    """Return a required positional argument of `value_type` for the field `name`."""
    argument = typer.Argument(metavar=metavar, help=field.description)
    return inspect.Parameter(name, KEYWORD_ONLY, annotation=Annotated[value_type, argument])


def _build_option(name: str, field: FieldInfo) -> inspect.Parameter:
    """Return the option for the field `name`: `-k` for `k`, or `--split-at` for `split_at`."""
    flag = f"-{name}" if len(name) == 1 else f"--{name.replace('_', '-')}"
    metavar = next((item.text for item in field.metadata if isinstance(item, Metavar)), None)
    value_type: Any = field.annotation
    default = field.default
    help_text = field.description
    if get_origin(value_type) is tuple:
        value_type = list[str] | None
        default = None
        metavar = metavar or "NAME"
        help_text = f"{help_text} Repeatable."
    elif {value_type, *get_args(value_type)} & {date, datetime, UtcDatetime}:
        value_type = str | None
        metavar = "DATE"
    elif metavar:  # Typer passes the text on, and the request model parses it.
        value_type = str | None
    return inspect.Parameter(
        name,
        KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() else default,
        annotation=Annotated[value_type, typer.Option(flag, metavar=metavar, help=help_text)],
    )
