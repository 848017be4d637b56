PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test docs replicate bench evidence

demo: $(VENV)/.installed
	$(BIN)/python vignettes/quickstart.py

test: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

docs: $(VENV)/.installed-docs
	$(BIN)/python docs/examples.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

replicate: $(VENV)/.installed
	$(BIN)/python vignettes/replicate.py

bench: $(VENV)/.installed-test
	$(BIN)/python benchmarks/baseline.py
	$(BIN)/python benchmarks/summaries.py
	$(BIN)/python benchmarks/npmle_speed.py
	$(BIN)/python benchmarks/extremes.py
	$(BIN)/python benchmarks/rows_speed.py
	$(BIN)/python benchmarks/calls.py

evidence: $(VENV)/.installed
	$(BIN)/python benchmarks/regret.py
	$(BIN)/python benchmarks/auto.py
	$(BIN)/python benchmarks/posterior.py
	$(BIN)/python benchmarks/rates.py
	$(BIN)/python benchmarks/intervals.py
	$(BIN)/python benchmarks/intervals.py --method stable --groups one counts
	$(BIN)/python benchmarks/sweep.py
	$(BIN)/python benchmarks/constants.py
	$(BIN)/python benchmarks/refusals.py
	$(BIN)/python benchmarks/bands.py
	$(BIN)/python benchmarks/constraints.py
	$(BIN)/python benchmarks/groups.py
	$(BIN)/python benchmarks/assumptions.py
	$(BIN)/python benchmarks/estimated.py
	$(BIN)/python benchmarks/rows.py
	$(BIN)/python benchmarks/npmle_stress.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
