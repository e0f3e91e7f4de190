# Creates and updates the virtual environment `.venv`. POSIX sh.
# The scripts in this directory source it after setting `repository_root`.
venv_directory="$repository_root/.venv"
venv_python="$venv_directory/bin/python"

exit_with_error() {
  printf '%s\n' "$1" >&2
  exit 1
}

# check_python PATH: succeed if every dependency has a wheel for the interpreter at PATH. Otherwise
# set `fallback_python` to PATH if only gensim's wheel is missing, or `python_error` to the reason.
# Each variable keeps its first value.
check_python() {
  [ -x "$1" ] || return 1
  check_status=0
  check_output=$("$1" "$repository_root/scripts/check_python.py" 2>/dev/null </dev/null) ||
    check_status=$?
  case $check_status in
    3) fallback_python=${fallback_python:-$1} ;; # EXIT_WITHOUT_GENSIM
    4) python_error=${python_error:-"subatlas cannot use $1: $check_output"} ;; # EXIT_UNSUPPORTED
  esac
  return "$check_status"
}

# select_python [GROUP]: set `python` to the first supported interpreter, or exit with an error.
# The one in `venv_directory` is tried first.
select_python() {
  fallback_python=
  python="$venv_python"
  if check_python "$python"; then return; fi
  python_error= # Report errors only for interpreters on the PATH, which the user can replace.

  for executable_name in python3.13 python3.12 python3.11 python3 python python3.14; do
    # Search all of PATH: a version manager's shim or an x86_64 build may shadow a supported one.
    remaining_path="$PATH:"
    while [ -n "$remaining_path" ]; do
      python="${remaining_path%%:*}/$executable_name"
      remaining_path=${remaining_path#*:}
      if check_python "$python"; then return; fi
    done
  done

  python=$fallback_python
  [ -n "$python" ] ||
    exit_with_error "${python_error:-subatlas needs Python 3.11 to 3.14, and none is on the PATH.}"
  [ "${1:-}" != test ] ||
    exit_with_error "The tests need gensim, which has no wheel for Python 3.14. Install Python 3.13."
  echo "gensim has no wheel for Python 3.14, so builds will leave out keywords and the network" \
    "model. To get them, install Python 3.13 and delete $venv_directory." >&2
}

# Create `venv_directory` with `python`. An existing environment may contain packages that the user
# installed, so it is renamed, not deleted.
create_environment() {
  if [ -e "$venv_directory" ]; then
    echo "Moving $venv_directory to $venv_directory.previous, to use $python instead" >&2
    rm -rf "$venv_directory.previous" && mv "$venv_directory" "$venv_directory.previous" || return
  fi
  if "$python" -c 'import ensurepip' 2>/dev/null; then
    "$python" -m venv "$venv_directory"
  else
    "$python" -m venv --without-pip "$venv_directory" &&
      "$python" -m pip --python "$venv_python" install --quiet pip
  fi
}

# install_packages [GROUP]: install uv with pip, then the project and GROUP with uv.
install_packages() {
  if [ ! -x "$venv_directory/bin/uv" ]; then
    "$venv_python" -c 'import pip' 2>/dev/null || "$venv_python" -m ensurepip >/dev/null
    "$venv_python" -m pip install --quiet --constraint "$repository_root/constraints.txt" uv ||
      return
  fi
  (cd "$repository_root" && "$venv_directory/bin/uv" pip install --quiet --python "$venv_python" \
    --compile-bytecode --constraints constraints.txt --editable . ${1:+--group "$1"})
}

# ensure_environment [GROUP]: install the project and the dependency group GROUP, unless the stamp
# file shows that they are installed and up to date.
ensure_environment() {
  stamp_path="$venv_directory/.installed-${1:-product}"
  # gsql/ is copied at installation, even in editable mode, so a change to it needs a reinstall.
  checksum=$(cd "$repository_root" &&
    find gsql -type f -exec cat pyproject.toml constraints.txt {} + | cksum)
  fingerprint="$repository_root $checksum"
  # `venv_python` is a dangling symbolic link if its interpreter was uninstalled.
  if [ -x "$venv_python" ] && [ "$(cat "$stamp_path" 2>/dev/null)" = "$fingerprint" ]; then
    return
  fi

  select_python "$@"
  echo "Setting up $venv_directory (once; about a minute)" >&2
  [ "$python" = "$venv_python" ] || create_environment >&2 ||
    exit_with_error "Cannot create $venv_directory with $python. See the error above."
  install_packages "$@" >&2 ||
    exit_with_error "Cannot install packages in $venv_directory. See above; run again to retry."
  # Installing any group also installs the product, so write both stamps.
  printf '%s\n' "$fingerprint" | tee "$stamp_path" >"$venv_directory/.installed-product"
}
