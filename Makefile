PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Tests start hundreds of commands, and each would otherwise compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-slow coverage test-newest newest-install check docs up up-postgres lock

demo: install  ## Train the three demonstration models and serve them
	$(BIN)/reticent demo $(if $(PORT),--port $(PORT))

install: $(VENV)/.runtime

# The tests fill every core, so numeric libraries' own threads would only wait on each other.
test test-slow coverage test-newest: export OMP_NUM_THREADS := 1

PYTEST := pytest -n auto --dist loadfile
SLOW := slow or browser or database

test: $(VENV)/.dev  ## The everyday tests
	$(BIN)/$(PYTEST) -m "not ($(SLOW))"

test-slow: $(VENV)/.dev  ## The other tests: simulations, heavy fits, Chromium and PostgreSQL
	$(BIN)/$(PYTEST) -m "$(SLOW)"

coverage: $(VENV)/.dev  ## All the tests, and the lines of the source that none of them runs
	$(BIN)/$(PYTEST) --cov --cov-report=term-missing:skip-covered

# The newest scikit-learn needs a newer Python than the oldest that Reticent allows.
NEWEST := .venv-newest
FITTING_TESTS := tests/classifiers/test_classifiers.py tests/training/test_selection.py tests/model/test_blend.py \
	tests/model/test_transductive.py tests/training/test_tuning.py tests/evaluation/test_statistics.py \
	tests/test_estimator.py tests/classifiers/test_class_scorers.py

newest-install: $(VENV)/.dev
	$(BIN)/uv venv --quiet --allow-existing --python "$$(.ci/newer-python)" $(NEWEST)
	$(BIN)/uv pip install --quiet --python $(NEWEST) --requirement requirements/dev.txt --editable .

test-newest: newest-install  ## The quick tests that fit, on the newest pinned scikit-learn
	$(NEWEST)/bin/$(PYTEST) -q $(FITTING_TESTS) -k "not slow or scikit_learns_own_checks"

check: $(VENV)/.dev  ## Formatting, lint, types and the direction of imports
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports

DOCS := .venv-docs

docs: install $(DOCS)/.docs  ## Build the manual into site/; a broken link or anchor fails
	$(BIN)/python docs/make_reference.py
	rm -rf site
	$(DOCS)/bin/sphinx-build --quiet --fail-on-warning --nitpicky --fresh-env \
		--doctree-dir $(DOCS)/doctrees docs site

# Adds a setting to .env unless it is there, so that `docker compose run tools` has it later.
remember = umask 077; grep -Eqs '^(export +)?$(1) *=' .env || printf '\n$(1)=%s\n' $(2) >>.env

up:  ## docker compose up, as the user who owns the models
	@$(call remember,RETICENT_UID,$$(id -u))
	@$(call remember,RETICENT_GID,$$(id -g))
	@# Or Docker would make it, for root.
	@umask 077; mkdir -p "$${RETICENT_SECRETS:-$$HOME/.reticent-secrets}"
	docker compose $(UP_FLAGS) up --build

up-postgres:  ## The same, with the records in a PostgreSQL container that has a random password
	@$(call remember,COMPOSE_PROFILES,postgres)
	@chmod go-rwx .env
	@$(call remember,POSTGRES_PASSWORD,"$${POSTGRES_PASSWORD:-$$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')}")
	@$(MAKE) --no-print-directory --file $(firstword $(MAKEFILE_LIST)) up UP_FLAGS='--profile postgres'

lock: $(BIN)/uv  ## Pin the dependencies again
	$(COMPILE) --all-extras --group dev -o requirements/dev.txt
	$(COMPILE) --extra postgres --constraints requirements/dev.txt -o requirements/runtime.txt
	$(subst pyproject.toml,--group docs,$(COMPILE)) -o requirements/docs.txt

COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-header --no-annotate

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Reticent needs Python 3.11 or newer. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(PIP) --constraint requirements/dev.txt uv

# With pip, which follows a site's own settings for a mirror. It would compile on one core only,
# and as there, a package's file that does not compile is no failure.
$(VENV)/.runtime: requirements/runtime.txt pyproject.toml | $(BIN)/python
	$(PIP) --no-deps --no-compile --requirement requirements/runtime.txt
	$(PIP) --no-deps --editable .
	-@$(BIN)/python -W ignore -m compileall -qq -j 0 -x '/tests/' $(VENV)/lib
	touch $@

# The tools for development are installed by uv, which takes a tenth of pip's time.
$(DOCS)/.docs: requirements/docs.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(DOCS)
	$(BIN)/uv pip install --quiet --python $(DOCS) --requirement $<
	touch $@

$(VENV)/.dev: requirements/dev.txt requirements/runtime.txt pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(VENV) --requirement $< --editable .
	touch $(VENV)/.runtime $@
