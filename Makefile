PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check
HAS_GPU := $(shell nvidia-smi -L >/dev/null 2>&1 && echo yes)
# The pinned torch is built for CUDA 13, which needs driver 580. CUDA=12 takes an older torch.
DRIVER := $(if $(HAS_GPU),$(firstword $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader)))
CUDA ?= $(if $(shell [ "$(firstword $(subst ., ,$(DRIVER)))" -lt 580 ] 2>/dev/null && echo old),12,13)
CONSTRAINTS := .venv/constraints-cuda$(CUDA).txt
RUN_EXTRAS := demo$(if $(HAS_GPU),+gpu)
comma := ,

.DELETE_ON_ERROR:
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

# One for another CUDA goes, so that changing back installs again.
$(CONSTRAINTS): constraints.txt deploy/cuda-constraints.sh | $(BIN)/python
	rm -f .venv/constraints-cuda*.txt
	sh deploy/cuda-constraints.sh $(CUDA) < $< > $@

.venv/installed-%: pyproject.toml $(CONSTRAINTS)
	$(INSTALL) --constraint $(CONSTRAINTS) --editable '.[$(subst +,$(comma),$*)]'
	touch $@

# A CPU build names none, and keeps the pinned one that is installed first.
.venv/installed-dev: .venv/pinned-triton
.venv/pinned-triton: constraints.txt | $(BIN)/python
	$(INSTALL) --constraint $< "triton; sys_platform == 'linux'"
	touch $@
