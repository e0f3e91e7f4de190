"""Check that `check_python.py` accepts exactly the platforms on which every dependency has a wheel.

Needs the package index. After a dependency changes, run .venv/bin/python scripts/check_wheels.py
"""

import os
import subprocess
import sys
from pathlib import Path

import check_python as limits
from check_python import format_version
from uv import find_uv_bin

REPOSITORY_ROOT = Path(__file__).parents[1]
MANYLINUX_TAG = "manylinux_{}_{}".format(*limits.MIN_GLIBC)
# An empty tuple is less than every version, so it marks a platform that is rejected.
MAX_PYTHON_BY_PLATFORM = {
    f"x86_64-{MANYLINUX_TAG}": limits.MAX_PYTHON,
    f"aarch64-{MANYLINUX_TAG}": limits.MAX_PYTHON,
    "aarch64-apple-darwin": limits.MAX_PYTHON,
    "x86_64-apple-darwin": limits.MAX_PYTHON_ON_INTEL_MAC,
    "x86_64-manylinux_2_17": (),
    "x86_64-unknown-linux-musl": (),
}
MIN_MACOS_WITH_ONNXRUNTIME = 14


def find_resolution_error(platform: str, version: tuple[int, int], macos_version: int) -> str:
    """Resolve the pinned dependencies from wheels alone. Return uv's error, or "" on success."""
    command = [find_uv_bin(), "pip", "compile", "pyproject.toml", "--quiet", "--all-extras"]
    command += ["--group", "test", "--constraints", "constraints.txt", "--only-binary", ":all:"]
    command += ["--python-platform", platform, "--python-version", format_version(version)]
    excluded_names = ""
    if "darwin" in platform and macos_version < MIN_MACOS_WITH_ONNXRUNTIME:
        # Their markers read `platform_version`, which uv leaves empty for another platform.
        command += ["--excludes", "/dev/stdin"]
        excluded_names = "onnx\nonnxruntime"
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": f"{macos_version}.0"}
    result = subprocess.run(
        command,
        input=excluded_names,
        cwd=REPOSITORY_ROOT,
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    return result.stderr if result.returncode else ""


def main() -> int:
    """Print the result for each platform and version. Return 1 if any contradicts the limits."""
    mismatch_count = 0
    for platform, max_version in MAX_PYTHON_BY_PLATFORM.items():
        for minor in range(limits.MIN_PYTHON[1], limits.MAX_PYTHON[1] + 1):
            version = (3, minor)
            error = find_resolution_error(platform, version, limits.MIN_MACOS)
            if "darwin" in platform and not error:
                error = find_resolution_error(platform, version, MIN_MACOS_WITH_ONNXRUNTIME)
            print(f"{platform:<27}{format_version(version)}  {'missing' if error else 'complete'}")
            is_accepted = version <= max_version
            if is_accepted == bool(error):
                mismatch_count += 1
                message = error or f"check_python.py rejects {platform}, but all wheels exist."
                print(message, file=sys.stderr)
    return 1 if mismatch_count else 0


if __name__ == "__main__":
    sys.exit(main())
