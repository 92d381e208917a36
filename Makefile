PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check
HAS_GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
RUN_EXTRAS := demo$(if $(HAS_GPU),+gpu)
comma := ,

.PHONY: run test lint format

# Start the server with a demo model. More flags: make run ARGS="--port 9000"
run: .venv/installed-$(RUN_EXTRAS)
	$(BIN)/lookalike serve --demo $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

$(BIN)/python:
	$(PYTHON) -m venv .venv

# A CUDA build of torch names the one Triton that it works with, so Triton's pin must give way.
.venv/constraints.txt: constraints.txt | $(BIN)/python
	grep -v '^triton==' $< > $@

.venv/installed-%: pyproject.toml .venv/constraints.txt
	$(INSTALL) --constraint .venv/constraints.txt --editable '.[$(subst +,$(comma),$*)]'
	touch $@

# A CPU build names none, and keeps the pinned one that is installed first.
.venv/installed-dev: .venv/pinned-triton
.venv/pinned-triton: constraints.txt | $(BIN)/python
	$(INSTALL) --constraint $< "triton; sys_platform == 'linux'"
	touch $@
