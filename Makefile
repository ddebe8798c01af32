PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet

.PHONY: install run demo test lint

install: .venv/.proxy

run: install
	@$(BIN)/pact-proxy serve $(if $(MODEL),--model '$(MODEL)') $(if $(API_BASE),--api-base '$(API_BASE)') $(ARGS)

test: lint
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/.proxy: pyproject.toml | $(BIN)/uv
	$(UV) --python .venv --editable .
	@touch $@

.venv/.dev: .venv/.proxy
	$(UV) --python .venv --group dev
	@touch $@
