"""Interpreter selection and set-up in scripts/environment.sh, with fake interpreters."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import fake_python
from tests.support.paths import REPOSITORY_ROOT

# The only system commands on the PATH. `realpath` is absent, as on macOS 12.
SYSTEM_COMMANDS = ["cat", "cksum", "dirname", "find", "mv", "readlink", "rm", "tee"]

# Descriptions for `fake_python`. The other platforms are overrides of `LINUX`.
LINUX = {
    "system": "Linux",
    "machine": "x86_64",
    "bits": 64,
    "libc": "glibc 2.28",
    "kernel_release": "6.1.0",
    "kernel_build": "#1 SMP",
    "implementation": "CPython",
    "is_free_threaded": False,
    "modules": ["venv", "ensurepip"],
    "pip_version": "23.0.1",
    "install_status": 0,
}
INTEL_MAC = {
    "system": "Darwin",
    "libc": None,
    "kernel_release": "21.6.0",
    "kernel_build": "root:xnu-8020/RELEASE_X86_64",
}
ROSETTA = INTEL_MAC | {"kernel_build": "root:xnu-8020/RELEASE_ARM64_T6000"}
ARM_MAC = ROSETTA | {"machine": "arm64"}


class FakeCheckout:
    """A copy of the project's scripts, with a PATH of two directories for fake interpreters."""

    def __init__(self, directory):
        # The spaces in these names test the quoting in the scripts.
        self.root = directory / "a checkout"
        self.venv = self.root / ".venv"
        self.path_directories = [directory / "first bin", directory / "second"]
        for name in ("scripts", "gsql"):
            shutil.copytree(REPOSITORY_ROOT / name, self.root / name)
        for name in ("pyproject.toml", "constraints.txt"):
            shutil.copy(REPOSITORY_ROOT / name, self.root)
        self.path_directories[-1].mkdir()
        for name in SYSTEM_COMMANDS:
            (self.path_directories[-1] / name).symlink_to(shutil.which(name))

    def add_python(self, name, minor_version, *, directory=None, **overrides):
        """Create a fake Python 3.`minor_version` executable called `name`, and return its path."""
        description = json.dumps(LINUX | {"version": [3, minor_version]} | overrides)
        command = shlex.join([sys.executable, "-IS", fake_python.__file__, description])
        executable = (directory or self.path_directories[0]) / name
        fake_python.write_script(executable, f'exec {command} "$0" "$@"')
        return executable

    def run_script(self, script="scripts/subatlas", *arguments):
        return subprocess.run(
            [self.root / script, *arguments],
            env={"PATH": ":".join(map(str, self.path_directories))},
            capture_output=True,
            text=True,
            check=False,
        )

    def get_selected_python(self):
        """Run scripts/subatlas, and return the interpreter that created the environment."""
        result = self.run_script()
        assert result.returncode == 0, result.stderr
        return Path(result.stdout.strip())


@pytest.fixture
def checkout(tmp_path):
    return FakeCheckout(tmp_path)


def assert_one_line_error(result, expected):
    assert result.returncode == 1
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert expected in result.stderr


@pytest.mark.parametrize("minor_version", [11, 12, 13])
@pytest.mark.parametrize(
    "default", [{"minor_version": 14}, {"minor_version": 13, "is_free_threaded": True}]
)
def test_prefers_interpreter_with_every_wheel_to_python3(checkout, minor_version, default):
    checkout.add_python("python3", **default)
    expected = checkout.add_python(f"python3.{minor_version}", minor_version)
    assert checkout.get_selected_python() == expected


def test_prefers_latest_interpreter_with_every_wheel(checkout):
    executables = {
        minor_version: checkout.add_python(f"python3.{minor_version}", minor_version)
        for minor_version in range(11, 15)
    }
    assert checkout.get_selected_python() == executables[13]


@pytest.mark.parametrize(
    "overrides",
    [{}, {"machine": "aarch64"}, ARM_MAC, INTEL_MAC, {"modules": ["venv", "pip"]}],
    ids=["linux", "linux-arm", "arm-mac", "intel-mac", "pip-without-ensurepip"],
)
def test_accepts_each_supported_platform(checkout, overrides):
    expected = checkout.add_python("python3", 12, **overrides)
    assert checkout.get_selected_python() == expected


def test_skips_failing_shim_and_rosetta_build(checkout):
    fake_python.write_script(checkout.path_directories[0] / "python3.13", "exit 127")
    checkout.add_python("python3.12", 12, **ROSETTA)
    directory = checkout.path_directories[1]
    expected = checkout.add_python("python3.12", 12, directory=directory, **ARM_MAC)
    assert checkout.get_selected_python() == expected


def test_python_3_14_runs_subatlas_but_not_tests(checkout):
    executable = checkout.add_python("python3", 14)
    first_result = checkout.run_script("scripts/subatlas", "status")
    assert first_result.stdout == f"{executable} status\n"
    assert "leave out keywords" in first_result.stderr
    assert checkout.run_script().stderr == ""
    assert_one_line_error(checkout.run_script("scripts/test"), "Install Python 3.13")

    expected = checkout.add_python("python3.13", 13)
    assert checkout.run_script("scripts/test").returncode == 0
    assert checkout.get_selected_python() == expected


@pytest.mark.parametrize(
    ("minor_version", "overrides", "expected"),
    [
        (10, {}, "Python 3.10, and this platform has wheels for 3.11 to 3.14"),
        (15, {}, "Python 3.15, and this platform has wheels for 3.11 to 3.14"),
        (14, INTEL_MAC, "Python 3.14, and this platform has wheels for 3.11 to 3.13"),
        (13, {"is_free_threaded": True}, "free-threaded"),
        (11, {"implementation": "PyPy"}, "PyPy"),
        (11, {"bits": 32}, "32-bit"),
        (12, {"modules": ["venv"]}, "python3.12-venv"),
        (11, {"modules": ["venv", "pip"], "pip_version": "22.0.2"}, "python3.11-venv"),
        (12, {"libc": None}, "musl"),
        (12, {"libc": "glibc 2.26"}, "glibc 2.26"),
        (12, {"machine": "armv7l"}, "Linux on armv7l"),
        (12, {"system": "FreeBSD"}, "FreeBSD"),
        (12, ROSETTA, "Rosetta"),
        (12, ARM_MAC | {"kernel_release": "20.6.0"}, "macOS 12"),
    ],
)
def test_rejects_unsupported_interpreter_in_one_line(checkout, minor_version, overrides, expected):
    checkout.add_python("python3", minor_version, **overrides)
    assert_one_line_error(checkout.run_script(), expected)
    assert not checkout.venv.exists()


def test_reports_that_no_interpreter_exists(checkout):
    assert_one_line_error(checkout.run_script(), "none is on the PATH")


@pytest.mark.parametrize(
    "previous", [{"minor_version": 10}, {"minor_version": 14}, {"minor_version": 12, "modules": []}]
)
def test_replaces_unsuitable_environment_and_keeps_its_files(checkout, previous):
    checkout.add_python("python", directory=checkout.venv / "bin", **previous)
    expected = checkout.add_python("python3.12", 12)
    assert checkout.get_selected_python() == expected
    assert (checkout.root / ".venv.previous/bin/python").exists()


def test_replaces_environment_whose_interpreter_was_uninstalled(checkout):
    checkout.add_python("python3.11", 11)
    checkout.get_selected_python()
    (checkout.venv / "bin/python").unlink()
    (checkout.venv / "bin/python").symlink_to("uninstalled")
    expected = checkout.add_python("python3.13", 13)
    assert checkout.get_selected_python() == expected


def test_keeps_suitable_environment_when_dependencies_change(checkout):
    expected = checkout.add_python("python3.11", 11)
    checkout.get_selected_python()
    checkout.add_python("python3.13", 13)
    (checkout.root / "constraints.txt").write_text("")
    assert "Setting up" in checkout.run_script().stderr
    assert checkout.get_selected_python() == expected


def test_retries_failed_installation(checkout):
    checkout.add_python("python3", 12, install_status=2)
    result = checkout.run_script()
    assert result.returncode == 1
    assert "Cannot install packages" in result.stderr.splitlines()[-1]
    fake_python.write_script(checkout.venv / "bin/uv", "exit 0")
    result = checkout.run_script()
    assert result.returncode == 0
    assert "Setting up" in result.stderr


def test_finds_checkout_through_symbolic_link(checkout, tmp_path):
    expected = checkout.add_python("python3", 12)
    link = tmp_path / "subatlas"
    link.symlink_to(checkout.root / "scripts/subatlas")
    assert checkout.run_script(link).stdout.strip() == str(expected)
