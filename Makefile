PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# Each worker has a Spark session of its own. WORKERS=0 runs the tests one after the other.
WORKERS ?= 2
PYTEST := $(BIN)/python -m pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder --durations=15

.PHONY: help install minio demo test test-fast soak mutants lint reference ui bench

help:  ## List these targets
	@awk -F':.*## ' '/^[a-z-]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' Makefile

install: $(INSTALLED)  ## Install Assay and its development tools into .venv
	@:

minio: install  ## Install MinIO, the S3 store of the tests, from conda-forge with micromamba
	@command -v minio >/dev/null || test -x .venv/minio/bin/minio || \
		micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/minio" --channel conda-forge minio-server=2025.01.20

demo: install  ## Create the synthetic bank, run it and certify it
	@$(BIN)/assay demo

test: install  ## Run all tests but the long repetitions, as CI does
	$(PYTEST) -m "not soak"

test-fast: install  ## Run the tests of pure logic, in under a minute
	$(PYTEST) -m "not (spark or process or project or soak)"

soak: minio  ## Run the long repetitions, then kill whole runs at random moments
	$(PYTEST) -m soak
	$(BIN)/python -m benchmarks.kills

mutants: install  ## Change the evaluator in thousands of small ways, and see that a test notices each
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[mutants]"
	@# mutmut would keep its verdicts although the simulator or a stored decision has changed.
	@rm -rf .mutmut_cache
	$(BIN)/mutmut run --max-children $(or $(filter-out 0,$(WORKERS)),1)
	$(BIN)/python -m tests.certification.mutants.survivors

lint: install  ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install  ## Write docs/reference.md and schemas/ from the models
	@$(BIN)/python -m medallion_assets.contracts.reference

ui: install  ## Open Dagster's UI on the demo, or on ASSAY_PROJECT
	@$(BIN)/assay ui -C "$$($(BIN)/python -c 'from medallion_assets.graph.home import served_project as p; print(p())')"

bench: minio  ## Run the benchmarks, in about an hour
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[bench]"
	$(BIN)/python -m benchmarks

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes." >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
		--constraint constraints.txt --editable ".[dev]"
	@# On all cores, which pip can't. A few libraries ship files that are not meant to compile.
	@$(BIN)/python -m compileall -qq -j0 .venv/lib certification resources medallion_assets || true
	@touch $@

# An environment that is there already is kept, whoever made it.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Assay needs Python 3.11 or later, and $(PYTHON) is older or missing." >&2; \
		echo "Name another, as in: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
