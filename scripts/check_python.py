"""Report by exit status whether every dependency has a wheel for the running interpreter.

`environment.sh` runs this with each candidate interpreter, so it uses only the standard library of
Python 3.7.
`check_wheels.py` verifies the limits below against the package index.
"""

from __future__ import annotations

import os
import platform
import re
import sys
import sysconfig
from importlib.util import find_spec

EXIT_SUPPORTED = 0
EXIT_WITHOUT_GENSIM = 3
EXIT_UNSUPPORTED = 4

MIN_PYTHON = (3, 11)
MAX_PYTHON = (3, 14)
MAX_PYTHON_WITH_GENSIM = (3, 13)
MAX_PYTHON_ON_INTEL_MAC = (3, 13)
MIN_GLIBC = (2, 28)
MIN_MACOS = 12
MIN_PIP = (22, 3)  # The first version with `--python`.
# The Darwin kernel's major version minus that of macOS.
# The kernel's version is used because some Python builds report every macOS as 10.16.
DARWIN_VERSION_OFFSET = 9

INSTALL_PYTHON_HINT = "Install CPython 3.13, 3.12 or 3.11, and put it on the PATH."
USE_DOCKER_HINT = "Use the Dockerfile instead."


def parse_version(text: str) -> tuple[int, ...]:
    """Return the major and minor numbers in `text`."""
    return tuple(int(number) for number in re.findall(r"\d+", text)[:2])


def format_version(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def get_glibc_version() -> tuple[int, ...]:
    """Return glibc's (major, minor), or an empty tuple for another C library, such as musl."""
    try:
        return parse_version(os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (OSError, ValueError):
        return ()


def find_platform_error() -> str | None:
    """Return why the operating system or processor is unsupported, or None."""
    system = platform.system()
    machine = platform.machine()
    if system not in ("Linux", "Darwin") or machine not in ("x86_64", "aarch64", "arm64"):
        return f"{system} on {machine} is not supported. Use Linux or macOS on x86_64 or arm64."
    if system == "Linux":
        glibc_version = get_glibc_version()
        if glibc_version < MIN_GLIBC:
            libc = f"glibc {format_version(glibc_version)}" if glibc_version else "musl"
            min_version = format_version(MIN_GLIBC)
            return f"it uses {libc}, and wheels need glibc {min_version}+. {USE_DOCKER_HINT}"
        return None
    if parse_version(platform.release())[0] - DARWIN_VERSION_OFFSET < MIN_MACOS:
        return f"wheels need macOS {MIN_MACOS} or later. Upgrade macOS."
    # Under Rosetta only the kernel's build string names the real processor.
    if machine == "x86_64" and "ARM64" in platform.version():
        return (
            "it runs under Rosetta, where Polars can crash. "
            "Install an arm64 Python 3.13, and use a terminal that does not run under Rosetta."
        )
    return None


def find_interpreter_error() -> str | None:
    """Return why this interpreter's version or build is unsupported, or None."""
    version = sys.version_info[:2]
    is_intel_mac = platform.system() == "Darwin" and platform.machine() == "x86_64"
    max_version = MAX_PYTHON_ON_INTEL_MAC if is_intel_mac else MAX_PYTHON
    if not MIN_PYTHON <= version <= max_version:
        return (
            f"it is Python {format_version(version)}, and this platform has wheels for "
            f"{format_version(MIN_PYTHON)} to {format_version(max_version)}. {INSTALL_PYTHON_HINT}"
        )
    if platform.python_implementation() != "CPython":
        return f"wheels are missing for {platform.python_implementation()}. {INSTALL_PYTHON_HINT}"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return f"wheels are missing for free-threaded builds. {INSTALL_PYTHON_HINT}"
    if sys.maxsize < 2**32:
        return f"wheels are missing for 32-bit builds. {INSTALL_PYTHON_HINT}"
    if not can_install_packages():
        return (
            "it lacks the venv or ensurepip module. "
            f"On Debian and Ubuntu, install the package python{format_version(version)}-venv."
        )
    return None


def can_install_packages() -> bool:
    """Return True if `venv` exists, with either `ensurepip` or a pip of at least `MIN_PIP`."""
    if not find_spec("venv"):
        return False
    if find_spec("ensurepip"):
        return True
    if not find_spec("pip"):
        return False
    from importlib.metadata import version

    return parse_version(version("pip")) >= MIN_PIP


def main() -> int:
    """Print the error, if there is one, and return one of the `EXIT_*` statuses."""
    error = find_platform_error() or find_interpreter_error()
    if error:
        print(error)
        return EXIT_UNSUPPORTED
    return EXIT_SUPPORTED if sys.version_info[:2] <= MAX_PYTHON_WITH_GENSIM else EXIT_WITHOUT_GENSIM


if __name__ == "__main__":
    sys.exit(main())
