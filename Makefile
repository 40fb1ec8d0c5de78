PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.core
	$(BIN)/python docs/demo.py

# One process compiles the solvers first, so that the parallel workers find them in the cache.
test: $(VENV)/.dev
	$(BIN)/python docs/demo.py > /dev/null
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ONLY="one_norm spectral" runs some of the suites.
bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ONLY)

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core plugins/example/pyproject.toml
	$(BIN)/python -m pip install --quiet --editable ".[dev]" --editable plugins/example
	touch $@
