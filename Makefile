PYTHON ?= python3
TORCH ?= torch==2.13.0
ARGS ?= --model gpt2
BIN := .venv/bin

.PHONY: run test lint benchmark

run: .venv/installed
	$(BIN)/headbench $(ARGS)

test: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python -m benchmarks

# torch goes in first, at the version that the tests ran on, unless the environment already has one.
.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip show --quiet torch 2>/dev/null || $(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
