#!/usr/bin/env bash
# Usage, from the top of the repository: build_release.sh TAG OUTPUT
# Writes OUTPUT/wheels (ergo-agent and ergo-core) and OUTPUT/core (the export), and runs the
# core's tests where nothing else of Ergo is installed.
set -euo pipefail

tag=$1 output=$2 python=${PYTHON:-python3}
export PIP_DISABLE_PIP_VERSION_CHECK=1

version=$(PYTHONPATH=src "$python" -c 'import ergo_runtime; print(ergo_runtime.__version__)')
if [[ $tag != "v$version" ]]; then
  echo "error: src/ergo_runtime/__init__.py: The version is $version, but the tag is $tag." \
    "Change the version, or tag v$version." >&2
  exit 2
fi

mkdir "$output"
output=$(cd "$output" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m venv "$scratch/full"
"$scratch/full/bin/pip" wheel --quiet --no-deps --wheel-dir "$output/wheels" .
cd "$scratch"
full/bin/pip install --quiet "$output"/wheels/ergo_agent-*.whl
full/bin/ergo export-core --with all -output "$output/core"

# Building and testing leave files behind, so they get a copy.
cp -R "$output/core" core
full/bin/pip wheel --quiet --no-deps --wheel-dir "$output/wheels" ./core
"$python" -m venv clean
clean/bin/pip install --quiet "$(echo "$output"/wheels/ergo_core-*.whl)[test]"
cd core
../clean/bin/pytest -q
