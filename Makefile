PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start thousands of interpreters, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install torch tools demo test lint bench pins

install: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt tests/probe/plugins.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--constraint requirements-dev.txt --editable '.[dev]'
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--no-deps --target .venv/plugins --requirement tests/probe/plugins.txt
	touch $@

torch: install
	$(BIN)/python -m pip install --quiet --no-compile torch==2.13.0

tools: install
	$(BIN)/python -m tests.support.programs

demo: install
	$(BIN)/python -m demo $(ARGS)

test: tools
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal $(ARGS)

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
