# Every target does its own set-up, in .venv and .cache.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
NEED_MICROMAMBA := command -v micromamba >/dev/null || { echo "This needs micromamba: see mamba.readthedocs.io"; exit 1; }
CONDA_CREATE = micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels -c conda-forge
PROGRAMS := $(CURDIR)/.cache/tools/bin:$(CURDIR)/.cache/servers/bin
.PHONY: demo test test-all test-lowest guards lint fuzz bench console

demo: .venv/.ergo
	@$(BIN)/ergo demo

test: .venv/.dev
	$(BIN)/pytest -n auto tests/core tests/cli tests/service tests/guards

# Also the tests that install wheels, or need npm, outside programs, servers, SDKs or a real model.
test-all: test .venv/.oracles .cache/tools/.ready .cache/servers/.ready
	PATH="$(CURDIR)/$(BIN):$(PROGRAMS):$$PATH" \
	  $(BIN)/pytest -n auto tests/slow tests/core/test_search.py

# Removes each guard of tests/guards/guards.txt from a copy of src, and requires its test to fail.
guards: .venv/.dev .cache/tools/.ready
	PATH="$(PROGRAMS):$$PATH" $(BIN)/python -m tests.guards $(IDS)

# Ergo, then the exported core, on the oldest libraries that they declare. Needs Python 3.11, for their wheels.
LOWEST := $(CURDIR)/.cache/lowest
UV := "$(CURDIR)/$(BIN)/uv" --quiet
test-lowest: .venv/.oracles .cache/servers/.ready
	rm -rf "$(LOWEST)"
	$(UV) venv --python $(BIN)/python "$(LOWEST)/agent"
	$(UV) pip install --python "$(LOWEST)/agent" --resolution lowest-direct -r pyproject.toml \
	  $(addprefix --extra=,bedrock otel otlp service vertex)
	$(UV) pip install --python "$(LOWEST)/agent" -e . griffelib pytest pytest-timeout pytest-xdist ruff
	PATH="$(PROGRAMS):$$PATH" "$(LOWEST)/agent/bin/pytest" -n auto tests/core tests/cli tests/service \
	  tests/slow/test_service_databases.py tests/slow/test_temporal*.py
	"$(LOWEST)/agent/bin/ergo" export-core --with all -output "$(LOWEST)/core"
	cd "$(LOWEST)/core" && $(UV) venv --python ../agent/bin/python \
	  && $(UV) pip install --python .venv --resolution lowest-direct -r pyproject.toml --all-extras -e . \
	  && .venv/bin/pytest -q

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# Twenty harnesses, each for FUZZ_SECONDS of CPU. Needs Linux.
FUZZ_SECONDS ?= 60
fuzz: .venv/.oracles
	$(BIN)/python -m tests.fuzz --seconds $(FUZZ_SECONDS)

bench: .venv/.oracles .cache/tools/.ready .cache/servers/.ready
	PATH="$(PROGRAMS):$$PATH" bash benchmarks/all.sh .cache/bench $(PARTS)

# Needs Node. What it builds is committed, so that installing Ergo doesn't.
console: console/node_modules/.ready
	cd console && npm run --silent build

console/node_modules/.ready: console/package.json
	cd console && npm install --ignore-scripts
	touch $@

.venv/.ergo: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ergo needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.ergo
	$(INSTALL) -e '.[dev]'
	touch $@

.venv/.oracles: .venv/.dev
	$(INSTALL) -e '.[oracles]'
	touch $@

.cache/tools/.ready: Makefile
	@$(NEED_MICROMAMBA)
	$(CONDA_CREATE) actionlint ripgrep tmux nodejs=22 python=3.13
	touch $@

# PostgreSQL and Chromium come from the system: see .ci/run. Compose only validates a file.
.cache/servers/.ready: Makefile
	@$(NEED_MICROMAMBA)
	$(CONDA_CREATE) mysql-server mysql-client temporalio-cli docker-compose sqlite
	touch $@
