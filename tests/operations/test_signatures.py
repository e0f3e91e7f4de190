"""The keywords of `subatlas.ingest`, `build`, `update` and `evaluate` match the option models."""

import inspect
import re

import pytest

import subatlas
from subatlas.operations.evaluation_options import EvaluateRequest
from subatlas.operations.options import BuildRequest, IngestRequest, UpdateRequest
from subatlas.settings import Settings

OPTION_MODELS = {
    "ingest": IngestRequest,
    "build": BuildRequest,
    "update": UpdateRequest,
    "evaluate": EvaluateRequest,
}
PYTHON_ONLY_KEYWORDS = {"progress", "analogies", "method", "vectors"}


class ValidationReachedError(Exception):
    """Stops a call at validation. Its argument is the options that reached the model."""


def get_parameters(function_name):
    return inspect.signature(getattr(subatlas, function_name)).parameters


@pytest.mark.parametrize(("function_name", "model"), OPTION_MODELS.items())
def test_keywords_match_model_fields_and_default_to_none(function_name, model):
    defaults = {
        name: parameter.default
        for name, parameter in get_parameters(function_name).items()
        if parameter.kind is parameter.KEYWORD_ONLY and name not in PYTHON_ONLY_KEYWORDS
    }
    assert defaults == dict.fromkeys(model.model_fields)


@pytest.mark.parametrize(("function_name", "model"), OPTION_MODELS.items())
def test_every_keyword_reaches_the_model(function_name, model, tmp_path, monkeypatch):
    def capture_options(options):
        raise ValidationReachedError(options)

    monkeypatch.setattr(model, "model_validate", capture_options)
    # A field that is also a setting, such as `graph`, is passed on as a settings override.
    expected = {name: object() for name in model.model_fields if name not in Settings.model_fields}
    inputs = {"paths": []} if "paths" in get_parameters(function_name) else {}

    with pytest.raises(ValidationReachedError) as raised:
        getattr(subatlas, function_name)(**inputs, data=tmp_path, **expected)

    assert raised.value.args == (expected,)


def test_graph_keyword_overrides_the_setting(tmp_path):
    with pytest.raises(subatlas.SubatlasError, match=r"graph: .*'embedded' or 'tigergraph'"):
        subatlas.build(tmp_path, graph="unknown")


@pytest.mark.parametrize("function_name", [*OPTION_MODELS, "bots"])
def test_docstring_describes_every_parameter(function_name):
    docstring = inspect.getdoc(getattr(subatlas, function_name))
    arguments_section = docstring.partition("Args:\n")[2].partition("\n\n")[0]
    documented_names = re.findall(r"^    \**(\w+): ", arguments_section, re.MULTILINE)
    assert documented_names == list(get_parameters(function_name))
