PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks docs bench accelerator

demo: $(VENV)/.sklearn
	$(BIN)/python notebooks/quickstart.py

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: $(VENV)/.dev
	TQDM_DISABLE=1 $(BIN)/jupyter execute --inplace --timeout 600 notebooks/*.ipynb

# The star import loads the names that are otherwise imported on first use.
docs: $(VENV)/.dev
	$(BIN)/python -c "from jaxagg import *; from pdoc.__main__ import cli; cli()" \
		--docformat google --output-directory build/api jaxagg jaxagg.plot jaxagg.sklearn

# The subset benchmarks also need R with its leaps package.
bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(SUITES)

# Installs JAX's CUDA build and PyTorch if there is an NVIDIA card; CUDA=cuda12 suits older drivers.
# On a TPU, make .venv/.tpu first. A TPU admits one process, so the tests run in one.
CUDA ?= cuda
accelerator: $(VENV)/.bench $(if $(shell command -v nvidia-smi),$(VENV)/.$(CUDA) $(VENV)/.gpu-peers)
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m pytest -q
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m benchmarks $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp file per extra, so that each target installs only what it needs.
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
