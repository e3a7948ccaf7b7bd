PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin

.PHONY: demo test lint bench figures validation

demo: $(VENV)/.core
	$(BIN)/eidola-lite compare flag_allreduce:bytes=64KiB --topology dgx-h100 \
		--sync spin --sync spin:interval=50ns --sync backoff --sync monitor

test: $(VENV)/.test
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.core
	$(BIN)/python -m benchmarks

figures: $(VENV)/.core
	$(BIN)/python scripts/figures.py

validation: $(VENV)/.core
	$(BIN)/python scripts/validate_presets.py $(DATA)/collectives
	$(BIN)/python scripts/validate_diagnosis.py
	$(BIN)/python scripts/validate_culprits.py
	$(BIN)/python scripts/fit_devices.py $(DATA)/kernels/flags.csv --validate
	$(BIN)/python scripts/validate_traces.py $(DATA)/traces/kineto
	$(BIN)/python scripts/fit_kernels.py $(DATA)/kernels
	$(BIN)/python scripts/fit_steps.py $(DATA)/steps

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.core
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
