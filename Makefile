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

# Inductor joins the race if PyTorch is installed in .venv. For options: make bench ARGS="--only core"
bench: .venv/bench
	$(BIN)/python benchmarks/race.py --json build/race.json --chart build/race.svg $(ARGS)

# make fuzz SEED=0 COUNT=100000 WORKERS=2
fuzz: .venv/test
	PYTHONPATH=tests $(BIN)/python -m fuzz $(SEED:%=--seed %) $(COUNT:%=--count %) $(WORKERS:%=--workers %)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/bench .venv/test .venv/lint: .venv/%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
