#!/usr/bin/env bash
# Creates .venv-jazzy: Python 3.12 with the ROS 2 Jazzy wheels, for the cross-distribution test.
# It needs uv on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=$PWD/.venv-jazzy

find_python() {
  local candidate
  for candidate in python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python3.12; do
    "$candidate" -c 'import sys; print(sys.executable)' 2>/dev/null && return
  done
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$environment/python" --channel conda-forge \
      python=3.12 >&2 && echo "$environment/python/bin/python3.12"
  else
    export UV_PYTHON_INSTALL_DIR=$environment/python
    uv python install --no-bin 3.12 >&2 && uv python find --managed-python 3.12
  fi
}

unset PYTHONPATH
rm -rf "$environment"
if ! python=$(find_python); then
  echo "The Jazzy test needs Python 3.12: put python3.12 or micromamba on PATH." >&2
  exit 1
fi
uv venv --quiet --allow-existing --python "$python" "$environment"
uv pip install --quiet --python "$environment" \
  'ros-jazzy-rclpy[fastrtps]==7.1.6' 'ros-jazzy-common-interfaces==5.3.6'
touch "$environment/.ready"
