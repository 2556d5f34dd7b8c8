PYTHON ?= python3
BIN := .venv/bin
# Programs that .ci/run installs come last, so that your own are preferred.
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/conda/bin

.PHONY: install demo test lint bench pins

install: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt tests/probe/plugins.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint requirements-dev.txt --editable '.[dev]'
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--no-deps --target .venv/plugins --requirement tests/probe/plugins.txt
	touch $@

demo: install
	$(BIN)/python -m demo $(ARGS)

# Tests that depend on the scheduler run afterwards, with nothing beside them.
test: install
	-command -v npm >/dev/null && $(BIN)/python -m tests.support.github_schemas
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 8 --dist worksteal -m 'not quiet' $(ARGS)
	$(BIN)/pytest --quiet -m quiet $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed $(ARGS)

pins: install
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements-dev.txt pyproject.toml
