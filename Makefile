PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
BIOME := npx --yes @biomejs/biome@2.6.11

# The tests start many processes, which would each compile the source if Python may not cache it.
unexport PYTHONDONTWRITEBYTECODE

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
	$(BIN)/mypy --num-workers auto
	PYTHONPATH=.src $(BIN)/lint-imports
	$(BIOME) lint --error-on-warnings

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
