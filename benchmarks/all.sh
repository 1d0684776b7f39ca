#!/usr/bin/env bash
# Reproduces the tables in docs/performance.md. Usage: all.sh FOLDER    Needs node >= 22.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: all.sh FOLDER}"
envs=$(cd "$1" && pwd)

python3 -m venv "$envs/tools"
"$envs/tools/bin/pip" install --quiet uv
PATH="$envs/tools/bin:$PATH" bash "$here/setup.sh" "$envs" \
  ergo ergo-disk ergo-cli agno pi-core pi-cli pydantic-ai openai-agents langgraph aiohttp rulesync apm
python3 "$here/run.py" "$envs" --json "$envs/samples.json"
(cd "$here/.." && .venv/bin/python -m benchmarks.protocols && .venv/bin/python benchmarks/tools.py)
for part in gate sandbox checkpoints sessions cases mcp_calls; do
  (cd "$here/.." && .venv/bin/python "benchmarks/$part.py")
done
(cd "$here/.." && .venv/bin/python benchmarks/ask.py "$envs")
"$envs/ergo/bin/python" "$here/graph_steps.py" "$envs"
python3 "$here/resources.py" "$envs"
"$envs/ergo-cli/bin/python" "$here/package_scaling.py"
(cd "$here/.." && .venv/bin/python -m benchmarks.interfaces)
(cd "$here/.." && .venv/bin/python -m benchmarks.console)
