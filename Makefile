PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test test-real lint

run: $(INSTALLED)
	$(BIN)/passlens

test: $(INSTALLED)
	$(BIN)/pytest -n auto --dist worksteal

test-real: $(INSTALLED)
	$(BIN)/pytest -m real_models

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.src $(BIN)/lint-imports

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
