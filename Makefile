PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
SLIM := .venv-slim
INSTALLED := $(VENV)/.installed

.PHONY: example test quick lint gpu-check install

example: $(SLIM)/.installed
	$(SLIM)/bin/ovczsl predict examples/apple.png

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow and not default_model"

# It installs nothing. Without .venv, it takes the packages of $(PYTHON).
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m tests.gpu_check

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --editable ".[dev]"
	touch $@

$(SLIM)/.installed: slim/pyproject.toml $(shell find ovczsl -name '*.py')
	$(PYTHON) -m venv $(SLIM)
	$(SLIM)/bin/pip install --no-compile ./slim
	touch $@
