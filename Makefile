PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench fuzz

demo: .venv/base
	$(BIN)/python examples/demo.py

test: .venv/test
	$(BIN)/python -m pytest -q -n auto

lint: .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/test .venv/lint: .venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
