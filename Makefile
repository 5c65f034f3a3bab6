PYTHON ?= python3
export PYTHON
WORKERS ?= 2
# Without cached bytecode, every server that a test starts would compile the daemon again.
unexport PYTHONDONTWRITEBYTECODE

PREVIOUS_RELEASE := fdb6a53
PREVIOUS := $(CURDIR)/.cache/previous/$(PREVIOUS_RELEASE)
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest -n $(WORKERS)
NODE_IS_RECENT := node -e 'const [a, b] = process.versions.node.split("."); process.exitCode = +(a * 100 + +b < 2012)' 2>/dev/null
# Leads to a Node from conda-forge on a machine whose own is missing or too old, and nowhere on any other.
export PATH := $(CURDIR)/.cache/node/bin:$(PATH)

OTHER_NODES := .cache/node16/bin/node .cache/node24/bin/node .cache/node26/bin/node .cache/bun/bin/bun

.PHONY: setup node other-nodes demo run lint check test test-extended test-system test-arm64 soak fuzz bench every-layer packages previous-package clean
.NOTPARALLEL:

setup: .venv/.installed node

demo: setup
	@$(BIN)/python -m tests.support.demo

run: setup
	$(BIN)/fastlymcpd serve $(ARGS)

lint: setup .venv/.dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	MYPYPATH=packaging $(BIN)/mypy packaging/make_packages.py
	$(BIN)/lint-imports
	npm run --silent check

check: lint
	$(PYTEST) --dist loadfile -m 'not extended and not slow' $(ARGS)

test: lint
	$(PYTEST) --dist loadfile -m 'not extended' $(ARGS)

test-extended: setup .venv/.dev node_modules/.installed other-nodes .cache/agents/.installed
	@.ci/need gvisor
	$(PYTEST) --dist loadfile -m extended $(ARGS)

test-system: .venv/.dev
	@.ci/need guests
	$(MAKE) packages previous-package ARGS=
	$(PYTEST) tests/system --dist loadgroup $(ARGS)

test-arm64: .venv/.dev
	@.ci/need guests arm64
	$(BIN)/python -m tests.system.arm64 $(ARGS)

packages: setup
	@.ci/need packages
	$(BIN)/python packaging/make_packages.py $(ARGS)

# The last release's .deb, as its own build makes it, for the guest to upgrade from.
previous-package: setup
	@ls $(PREVIOUS)/dist/*.deb 2>/dev/null || { .ci/need packages && rm -rf $(PREVIOUS) && mkdir -p $(PREVIOUS) && \
		git archive $(PREVIOUS_RELEASE) | tar -x -C $(PREVIOUS) && \
		PYTHONPATH=$(PREVIOUS) $(BIN)/python $(PREVIOUS)/packaging/make_packages.py --only deb; }

soak: setup .venv/.dev
	$(BIN)/python -m tests.soak $(ARGS)

fuzz: setup .venv/.fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

bench: setup .venv/.dev node_modules/.installed other-nodes
	$(BIN)/python -m tests.bench $(ARGS)

every-layer: .venv/.dev node_modules/.installed
	@.ci/need guests
	$(MAKE) packages ARGS=
	$(BIN)/python -m tests.system.every_layer $(ARGS)

clean:
	rm -rf .venv .cache node_modules build dist fastlymcpd/catalog/generated

# Installing also generates the API catalog.
.venv/.installed: pyproject.toml hatch_build.py $(wildcard fastlymcpd/catalog/generate*.py)
	@.ci/need run
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	@touch $@

.venv/.dev: .venv/.installed
	@.ci/need test
	$(PIP) --editable '.[dev,supervisor]'
	@touch $@

.venv/.fuzz: .venv/.dev
	$(PIP) --editable '.[fuzz]'
	@touch $@

node_modules/.installed: package.json | .venv/.dev
	npm install --no-audit --no-fund --ignore-scripts --loglevel=error
	@touch $@

node:
	@if $(NODE_IS_RECENT); then :; \
	elif command -v micromamba >/dev/null; then $(MAKE) .cache/node24/bin/node && ln -sfn node24 .cache/node; \
	else .ci/need node; fi
	@$(NODE_IS_RECENT) || { echo "Node 20.12 or newer is needed, and this distribution's is older. Install it with" \
		"'nvm install 24', or install micromamba and run make again." >&2; exit 1; }

other-nodes:
	@if command -v micromamba >/dev/null; then $(MAKE) -s $(OTHER_NODES); \
	else echo "micromamba is not installed, so what needs another Node or Bun is skipped." >&2; fi

.cache/node%/bin/node:
	micromamba create --quiet --yes --prefix $(CURDIR)/.cache/node$* --override-channels --channel conda-forge nodejs=$*

.cache/bun/bin/bun:
	micromamba create --quiet --yes --prefix $(CURDIR)/.cache/bun --override-channels --channel conda-forge bun

# Apart from .venv, so that what the agent libraries require can't change what the daemon is tested with.
.cache/agents/.installed: tests/listener/agents/requirements.txt
	$(PYTHON) -m venv .cache/agents
	.cache/agents/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
