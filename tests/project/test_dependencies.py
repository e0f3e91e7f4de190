"""The declarations in pyproject.toml agree with the source's imports and with constraints.txt."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.paths import REPOSITORY_ROOT

PYPROJECT = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
REQUIREMENTS = [
    Requirement(line)
    for lines in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for line in lines
]
DECLARED_NAMES = {canonicalize_name(requirement.name) for requirement in REQUIREMENTS}
FIRST_PARTY_MODULES = {"subatlas", "subatlas_loaders", "subatlas_gsql"}
DATA_ONLY_DISTRIBUTIONS = {"fastapi-offline"}


def find_imported_modules(path):
    """Yield the top-level package of each absolute import in the file at `path`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def imported_distributions():
    """The canonical names of the third-party distributions that the source imports."""
    paths = [*REPOSITORY_ROOT.glob("app/**/*.py"), *REPOSITORY_ROOT.glob("loaders/**/*.py")]
    modules = {module for path in paths for module in find_imported_modules(path)}
    modules -= sys.stdlib_module_names | FIRST_PARTY_MODULES
    distributions = packages_distributions()
    return {canonicalize_name(distributions.get(module, [module])[0]) for module in modules}


def test_every_imported_distribution_is_declared(imported_distributions):
    assert imported_distributions - DECLARED_NAMES == set()


def test_every_declared_distribution_is_imported(imported_distributions):
    assert DECLARED_NAMES - imported_distributions == DATA_ONLY_DISTRIBUTIONS


def test_serve_group_is_subset_of_dependencies():
    lines = PYPROJECT["dependency-groups"]["serve"]
    assert {canonicalize_name(Requirement(line).name) for line in lines} <= DECLARED_NAMES


@pytest.mark.parametrize("system", ["linux", "darwin"])
@pytest.mark.parametrize("machine", ["x86_64", "arm64"])
def test_every_requirement_has_one_pin_within_its_bounds(system, machine):
    environment = {"sys_platform": system, "platform_machine": machine}

    def select_applicable(requirements):
        return [
            (canonicalize_name(requirement.name), requirement.specifier)
            for requirement in requirements
            if not requirement.marker or requirement.marker.evaluate(environment)
        ]

    constraint_lines = (REPOSITORY_ROOT / "constraints.txt").read_text().splitlines()
    pins = select_applicable(map(Requirement, constraint_lines))
    versions = {name: str(specifier).removeprefix("==") for name, specifier in pins}
    assert len(versions) == len(pins)
    for name, specifier in select_applicable(REQUIREMENTS):
        assert versions[name] in specifier, name
