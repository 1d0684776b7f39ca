#!/usr/bin/env bash
# Reproduces the tables in docs/performance.md. Needs Linux and node >= 22.
# Usage: all.sh FOLDER [PART...]    By default, every part. One that fails doesn't stop the rest.
# A peer that is in FOLDER stays at its version: remove its folder to get the newest.
set -euo pipefail
parts=(runtime ask graph_steps cases mcp_calls gate sandbox checkpoints sessions protocols
  interfaces resources package_scaling tools service console wide soak)
mkdir -p "${1:?usage: all.sh FOLDER [PART...]}"
envs=$(cd "$1" && pwd)
shift
for part in "$@"; do
  [[ " ${parts[*]} " == *" $part "* ]] || { echo "The parts are: ${parts[*]}" >&2 && exit 2; }
done
(($# == 0)) || parts=("$@")
cd "$(dirname "$0")/.."

# Ergo is installed afresh, once; a peer only if it is missing.
declare -A fresh
need() {
  for name in "$@"; do
    [[ -v fresh[$name] || ($name != ergo* && -e $envs/$name/.ready) ]] && continue
    if [[ ! -x $envs/tools/bin/uv ]]; then
      python3 -m venv "$envs/tools" && "$envs/tools/bin/pip" install --quiet uv || return
    fi
    PATH="$envs/tools/bin:$PATH" bash benchmarks/setup.sh "$envs" "$name" >&2 || return
    fresh[$name]=1
  done
}

measure() {
  case $1 in
    runtime)
      need ergo ergo-disk ergo-cli agno pi-core pi-cli pydantic-ai openai-agents aiohttp &&
        python3 benchmarks/run.py "$envs" --json "$envs/samples.json" ;;
    ask) need pydantic-ai && .venv/bin/python benchmarks/ask.py "$envs" ;;
    graph_steps)
      need ergo-cli langgraph && "$envs/ergo-cli/bin/python" benchmarks/graph_steps.py "$envs" ;;
    resources) need ergo-cli rulesync apm && python3 benchmarks/resources.py "$envs" ;;
    package_scaling) need ergo-cli && "$envs/ergo-cli/bin/python" benchmarks/package_scaling.py ;;
    protocols | interfaces | service | console | wide | soak) .venv/bin/python -m "benchmarks.$1" ;;
    *) .venv/bin/python "benchmarks/$1.py" ;;
  esac
}

failed=()
for part in "${parts[@]}"; do
  printf '\n## %s\n\n' "$part"
  began=$SECONDS
  measure "$part" || failed+=("$part")
  echo "$part took $((SECONDS - began)) s." >&2
done
((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}" >&2 && exit 1; }
