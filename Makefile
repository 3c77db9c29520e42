PYTHON ?= python3
BIN := .venv/bin
FIVE := dropout full_like fused_elemwise_activation gumbel_softmax uniform
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: run test lint matrix

run: .venv/core.installed
	$(BIN)/opgen generate
	$(BIN)/opgen build $(FIVE:%=--op %)
	$(BIN)/python examples/five_ops.py

test: .venv/test.installed build/cuda-headers/cudnn.h
	$(PYTEST)

# Every op, dtype and target, with the sanitizers and nvcc.
matrix: .venv/test.installed build/cuda-headers/cudnn.h
	$(PYTEST) -m exhaustive

lint: .venv/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/opgen check

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/test.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --no-compile -e '.[test]'
	touch $@

build/cuda-headers/cudnn.h: | $(BIN)/python
	if command -v nvcc >/dev/null; then PYTHON=$(BIN)/python tests/gpu/cuda_headers.sh build/cuda-headers; fi
