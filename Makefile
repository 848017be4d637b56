PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Run a benchmark, with any options, into its page of the manual.
table = $(BIN)/python benchmarks/$(1).py $(2) > $(VENV)/table \
	&& { printf '\043 Output of $(1).py\n'; cat $(VENV)/table; } > docs/tables/$(1).md

.PHONY: demo test docs replicate bench evidence

demo: $(VENV)/.installed
	$(BIN)/python vignettes/quickstart.py

test: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal

docs: $(VENV)/.installed-docs
	$(BIN)/python docs/examples.py
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

replicate: $(VENV)/.installed
	$(BIN)/python vignettes/replicate.py

bench: $(VENV)/.installed-test
	$(BIN)/python benchmarks/baseline.py
	$(BIN)/python benchmarks/summaries.py --sizes 100 10000 100000
	$(BIN)/python benchmarks/npmle_speed.py
	$(BIN)/python benchmarks/extremes.py
	$(BIN)/python benchmarks/rows_speed.py
	$(call table,calls)

evidence: $(VENV)/.installed
	$(call table,regret)
	$(call table,auto,--tables regret)
	$(BIN)/python benchmarks/auto.py --tables check figure12 real top coverage speed
	$(call table,auto_constants)
	$(BIN)/python benchmarks/posterior.py
	$(call table,awkward,--runs 16)
	$(BIN)/python benchmarks/rates.py
	$(call table,intervals)
	$(BIN)/python benchmarks/intervals.py --method stable --groups one counts --largest 1000 --runs 100
	$(call table,sweep,--runs 8 --again 100)
	$(call table,welfare)
	$(BIN)/python benchmarks/constants.py
	$(BIN)/python benchmarks/false_alarms.py
	$(BIN)/python benchmarks/power.py
	$(BIN)/python benchmarks/bands.py
	$(BIN)/python benchmarks/constraints.py
	$(call table,groups)
	$(call table,limits,--runs 12)
	$(BIN)/python benchmarks/assumptions.py
	$(call table,questions,--runs 30)
	$(call table,estimated)
	$(call table,rows)
	$(BIN)/python benchmarks/npmle_stress.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
