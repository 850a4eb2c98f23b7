# PYTHON only obtains uv. uv finds or downloads the Python of .python-version.
PYTHON ?= python3
MINUTES ?= 3
BIN := .venv/bin
UV = "$$($(PYTHON) cluster/get_uv.py .uv)"
INSTALL = $(UV) pip install --python .venv --compile-bytecode --constraint constraints.txt --editable
SITE := .venv/lib/python$(shell cat .python-version)

.PHONY: setup run test lint

setup: .venv/.installed

run: setup
	$(BIN)/python -m agogo_dist.launch game=connect4 run.minutes=$(MINUTES)

test: .venv/.installed-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# This replaces a .venv of another Python version.
$(SITE):
	$(UV) venv --clear --seed .venv

.venv/.installed: .python-version pyproject.toml constraints.txt | $(SITE)
	$(INSTALL) .
	touch $@

.venv/.installed-%: .python-version pyproject.toml constraints.txt | $(SITE)
	$(INSTALL) '.[$*]'
	touch $@
