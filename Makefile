PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo test test-postgres test-slow lint migration

demo: .venv/installed
	$(BIN)/conceptloop demo --port $(PORT)

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-postgres: .venv/installed-dev
	$(PYTEST) -m "not slow" --postgres

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

migration: .venv/installed-dev
	$(BIN)/python migrations/new.py "$(NAME)"
	$(BIN)/ruff format migrations

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/installed
