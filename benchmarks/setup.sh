#!/usr/bin/env bash
# Build one isolated environment per driver.
# Usage: setup.sh FOLDER [NAME...]    Needs uv; the Pi environments need node >= 22 and npm.
set -euo pipefail

root=${1:?usage: setup.sh FOLDER [NAME...]}
shift

declare -A pypi=(
  [pydantic-ai]="pydantic-ai-slim[openai]"
  [openai-agents]="openai-agents"
  [agno]="agno openai"
  [strands]="strands-agents[openai]"
  [langchain]="langchain langchain-openai"
  [langgraph]="langgraph langgraph-checkpoint-sqlite langchain-openai"
  [smolagents]="smolagents[openai]"
  [aiohttp]="aiohttp msgspec"
  [httpx]="httpx msgspec"
  [httpx2]="httpx2 msgspec"
  [pyreqwest]="pyreqwest msgspec"
  [asyncio]="msgspec"
  [apm]="apm-cli"
  [libraries]="typer rich jinja2 pyyaml python-frontmatter gitpython packaging copier msgspec
    orjson pydantic aiohttp httpx httpx2 pyreqwest mcp jsonschema fastjsonschema jsonschema-rs
    openai anthropic"
)
declare -A npm=(
  [pi-core]="@earendil-works/pi-agent-core @earendil-works/pi-ai"
  [pi-cli]="@earendil-works/pi-coding-agent"
  [rulesync]="rulesync@latest"
)

names=("$@")
((${#names[@]})) || names=(ergo ergo-disk ergo-cli "${!pypi[@]}" "${!npm[@]}")

checkout=$(cd "$(dirname "$0")/.." && pwd)

install() {
  uv venv --quiet --allow-existing --python "${PYTHON:-python3}" "$root/$1"
  uv pip install --quiet --compile-bytecode --python "$root/$1" "${@:2}"
}

set -f # package extras look like globs
for name in "${names[@]}"; do
  echo "== $name"
  # shellcheck disable=SC2086 # the package lists are split on purpose
  if [[ $name == ergo-cli ]]; then
    install "$name" --reinstall-package ergo-agent "$checkout"
  elif [[ $name == ergo* ]]; then # the core alone, as an application would install it
    core=$(mktemp -d)
    install ergo-cli --reinstall-package ergo-agent "$checkout"
    "$root/ergo-cli/bin/ergo" export-core -output "$core/core" >/dev/null
    install "$name" --reinstall-package ergo-core "$core/core"
    rm -r "$core"
  elif [[ -v pypi[$name] ]]; then
    install "$name" ${pypi[$name]}
  else
    mkdir -p "$root/$name"
    npm install --silent --ignore-scripts --no-audit --no-fund --no-update-notifier \
      --prefix "$root/$name" ${npm[$name]}
  fi
  touch "$root/$name/.ready"
done
