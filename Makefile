PYTHON ?= python3
OUT ?= runs
WORKERS ?= 2
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: help demo install test test-slow lint bench reproduce-all weights shipped-model mlflow-ui optuna-dashboard

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' Makefile

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=23.2"  # older ones reject a wheel on PyTorch's index

.venv/base-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	@touch $@

.venv/all-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python scripts/install_torch.py
	$(PIP) --editable ".[heic,train,cluster,dev]"
	@touch $@ .venv/base-installed

demo: .venv/base-installed  ## Install the base alone, measure a rendered sample, and say where the report is
	@$(BIN)/crackgauge demo

install: .venv/all-installed  ## Install every extra but yolo, and the development tools, into .venv
	@$(BIN)/python scripts/install_torch.py

lint: .venv/all-installed  ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python scripts/check_package.py

test: lint  ## The linters and the quick tests [WORKERS=N]
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses $(WORKERS) --dist loadfile

test-slow: .venv/all-installed  ## Every export, DDP, the reproduction, the browsers and installs
	@command -v chromium >/dev/null || (apt-get update -qq && apt-get install -y -qq chromium firefox-esr >/dev/null) \
		|| (echo "These tests need chromium on PATH." && false)
	@command -v geckodriver >/dev/null || test -d .venv/gecko \
		|| micromamba create -qy -p "$(CURDIR)/.venv/gecko" -c conda-forge geckodriver \
		|| echo "Without geckodriver on PATH, the Firefox test is skipped."
	PATH="$$PATH:$(CURDIR)/.venv/gecko/bin" $(BIN)/pytest -m slow

bench: .venv/all-installed  ## Every benchmark; some need CRACKGAUGE_DATA
	@status=0; for script in $$(grep -l __main__ benchmarks/*.py); do \
		echo "## $$script"; $(BIN)/python $$script || status=1; \
	done; exit $$status

reproduce-all: .venv/all-installed  ## All three papers [BUDGET=smoke|cpu|paper] [OUT=DIR]; the page is OUT/report.html
	$(BIN)/crackgauge reproduce --out "$(OUT)" $(if $(BUDGET),--budget $(BUDGET)) $(ARGS)

weights: .venv/all-installed  ## Download the pretrained weights, for nodes that are offline
	$(BIN)/crackgauge fetch-weights

shipped-model: .venv/all-installed  ## Train the shipped bundle again; needs CRACKGAUGE_DATA
	$(BIN)/python scripts/ship_model.py "$(OUT)" $(ARGS)

mlflow-ui: .venv/all-installed  ## Compare runs at http://127.0.0.1:5000 [OUT=DIR]
	$(BIN)/crackgauge mlflow-ui --out "$(OUT)" $(ARGS)

optuna-dashboard: .venv/all-installed  ## Show the sweeps at http://127.0.0.1:8080 [OUT=DIR]
	$(BIN)/optuna-dashboard "sqlite:///$(OUT)/optuna.db" $(ARGS)
