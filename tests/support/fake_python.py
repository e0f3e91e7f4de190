"""A fake Python interpreter: `fake_python.py DESCRIPTION_JSON EXECUTABLE ARGS`.

It runs a script with the standard library patched to report the version and platform in
DESCRIPTION_JSON. For `-m venv` and `-m pip` it installs nothing, and writes stub executables.
The `subatlas` stub prints the EXECUTABLE that created its environment.
"""

import importlib.metadata
import importlib.util
import json
import os
import platform
import runpy
import shutil
import sys
import sysconfig
from pathlib import Path


def write_script(path, body):
    """Write an executable shell script with `body` to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def run_script(path, description):
    """Patch the standard library to match `description`, and run the Python file at `path`."""

    def get_libc_version(_name):
        if description["libc"] is None:
            raise OSError("Invalid argument")
        return description["libc"]

    sys.version_info = (*description["version"], 0)
    sys.maxsize = 2 ** (description["bits"] - 1) - 1
    os.confstr = get_libc_version
    platform.system = lambda: description["system"]
    platform.machine = lambda: description["machine"]
    platform.release = lambda: description["kernel_release"]
    platform.version = lambda: description["kernel_build"]
    platform.python_implementation = lambda: description["implementation"]
    sysconfig.get_config_var = {"Py_GIL_DISABLED": description["is_free_threaded"]}.get
    importlib.util.find_spec = lambda name: name in description["modules"]
    importlib.metadata.version = {"pip": description["pip_version"]}.get
    runpy.run_path(path, run_name="__main__")


def main():
    description = json.loads(sys.argv[1])
    executable = Path(sys.argv[2])
    match sys.argv[3:]:
        case ["-c", "import ensurepip"]:
            sys.exit("ensurepip" not in description["modules"])
        case ["-m", "venv", *options, directory]:
            if "ensurepip" not in description["modules"] and "--without-pip" not in options:
                sys.exit("ensurepip is not available")
            write_script(Path(directory, "bin/subatlas"), f'echo "{executable}" "$@"')
            shutil.copy(executable, Path(directory, "bin/python"))
        case ["-m", "pip", "install", *_, "uv"]:
            write_script(executable.with_name("uv"), f"exit {description['install_status']}")
        case ["-c", "import pip"] | ["-m", "pip", "--python", *_] | ["-m", "pytest"]:
            pass
        case [script]:
            run_script(script, description)
        case arguments:
            sys.exit(f"Unexpected arguments: {arguments}")


if __name__ == "__main__":
    main()
