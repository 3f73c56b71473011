PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint venv

demo: .venv/.installed
	$(BIN)/surgical-perception demo

test: .venv/.test-tools
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

lint: .venv/.test-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

venv: .venv/.test-tools

.venv/.installed: setup.py requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install torch==2.13.0 -e '.[ros]'
	touch $@

.venv/.test-tools: .venv/.installed
	$(BIN)/pip install -e '.[ros,test,lint]'
	touch $@
