PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check
HAS_GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
RUN_EXTRAS := demo$(if $(HAS_GPU),+gpu)
comma := ,

.PHONY: run test lint format bench gpu-check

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

# OpenBLAS picks its own best kernels for the peers.
bench: .venv/installed-dev
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

# The tests and benchmarks that need an NVIDIA card.
gpu-check: .venv/installed-dev
	$(BIN)/pytest tests/search tests/test_devices.py
	$(BIN)/python -m benchmarks.gpu $(ARGS)
	$(BIN)/python -m benchmarks.backtest --device cuda --against cpu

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
