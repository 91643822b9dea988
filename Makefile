PYTHON ?= python3
BIN := .venv/bin
STORES ?= sqlite redis postgres

.PHONY: run test test-django-tasks lint bench chaos soak

run: .venv/installed
	$(BIN)/jobd migrate --config config/jobd.yaml
	JOBD_CONFIG=config/jobd.yaml PYTHONPATH=examples $(BIN)/python -m shop.seed
	$(BIN)/jobd run --config config/jobd.yaml $(ARGS)

# Tests spend most of their time waiting, so more processes than cores still helps.
test: .venv/installed-dev
	$(BIN)/python -m pytest -n 4 $(ARGS)

# Django 6 needs Python 3.12 or later: make test-django-tasks PYTHON=python3.12
test-django-tasks: .venv-django6/installed
	.venv-django6/bin/python -m pytest tests/test_django_tasks.py $(ARGS)

# Smaller: make chaos STORES=redis ARGS="--jobs 20000 --faults 13". With --break-lease it must fail.
chaos: .venv/installed-dev
	for store in $(STORES); do $(BIN)/python -m tests.chaos $$store $(ARGS) || exit; done

# Shorter, or on another store: make soak ARGS="--minutes 2 --store redis"
soak: .venv/installed-dev
	$(BIN)/python -m tests.soak $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict jobd
	$(BIN)/lint-imports

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

.venv/bin/pip .venv-bench/bin/pip .venv-django6/bin/pip: %/bin/pip:
	$(PYTHON) -m venv $*

INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check

.venv/installed: pyproject.toml | .venv/bin/pip
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed

.venv-bench/installed: pyproject.toml benchmarks/requirements.txt | .venv-bench/bin/pip
	$(INSTALL) -e '.[redis,postgres,dashboard]' -r benchmarks/requirements.txt
	@touch $@

.venv-django6/installed: pyproject.toml | .venv-django6/bin/pip
	$(INSTALL) -e '.[redis,postgres]' 'django>=6' pytest pytest-timeout
	@touch $@
