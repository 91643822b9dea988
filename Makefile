PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench

run: .venv/installed
	$(BIN)/jobd migrate --config config/jobd.yaml
	JOBD_CONFIG=config/jobd.yaml PYTHONPATH=examples $(BIN)/python -m shop.seed
	$(BIN)/jobd run --config config/jobd.yaml $(ARGS)

# Tests spend most of their time waiting, so more processes than cores still helps.
test: .venv/installed-dev
	$(BIN)/python -m pytest -n 4 $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict jobd
	$(BIN)/lint-imports

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks $(ARGS)

.venv/bin/pip .venv-bench/bin/pip: %/bin/pip:
	$(PYTHON) -m venv $*

INSTALL = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check

.venv/installed: pyproject.toml | .venv/bin/pip
	$(INSTALL) -e .
	@touch $@

.venv/installed-dev: pyproject.toml | .venv/bin/pip
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/installed

.venv-bench/installed: pyproject.toml benchmarks/requirements.txt | .venv-bench/bin/pip
	$(INSTALL) -e '.[redis,postgres]' -r benchmarks/requirements.txt
	@touch $@
