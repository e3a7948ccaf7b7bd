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

# Each part writes its tables to a file. Two parts run at a time, the longest first.
PARTS := steps serving devices presets traces diagnosis culprits exchanges kernels
TABLES := $(PARTS:%=build/validation/%.md)
PEER := build/aiconfigurator
RUN_steps := fit_steps.py $(DATA)/steps
RUN_serving := fit_serving.py $(DATA)/steps --peer $(PEER).csv
RUN_devices := fit_devices.py $(DATA)/kernels/flags.csv --validate
RUN_presets := validate_presets.py $(DATA)/collectives
RUN_traces := validate_traces.py $(DATA)/traces/kineto
RUN_diagnosis := validate_diagnosis.py
RUN_culprits := validate_culprits.py
RUN_exchanges := validate_exchanges.py $(DATA)/kernels
RUN_kernels := fit_kernels.py $(DATA)/kernels

validation: $(VENV)/.core
	@test -d $(DATA)/steps || { echo "$(DATA) has no measurements. Name their folder with DATA=FOLDER."; exit 1; }
	rm -rf build/validation && mkdir -p build/validation
	$(MAKE) -j 2 $(TABLES)
	@cat $(TABLES)

build/validation/%.md:
	OMP_NUM_THREADS=1 $(BIN)/python scripts/$(RUN_$*) > $@

build/validation/serving.md: $(PEER).csv

# aiconfigurator pins packages of its own, so it gets its own environment. Its estimates are kept for the next time.
$(PEER).csv: scripts/ask_aiconfigurator.py
	$(PYTHON) -m venv $(PEER) && $(PEER)/bin/pip install -q --only-binary :all: --no-compile aiconfigurator==0.12.0 \
		&& $(PEER)/bin/python $< $(DATA)/steps/serving.csv $@ --every 7 \
		|| echo "aiconfigurator cannot be installed or run here, so the comparison with it is skipped."

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.core
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
