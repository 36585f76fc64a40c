PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-cluster lint install

demo: install
	$(BIN)/posesweep sweep demo

test: lint
	$(BIN)/pytest -m "not cluster"

# Needs PostgreSQL, SeaweedFS, Docker Compose and ShellCheck: see .ci/run.
test-cluster: .venv/.dev
	$(BIN)/pytest -m cluster

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[dev,photos,postgres,s3]"
	touch $@ .venv/.installed
