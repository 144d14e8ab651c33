PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: example test lint install

example: $(INSTALLED)
	$(BIN)/ovczsl predict examples/apple.png

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	touch $@
