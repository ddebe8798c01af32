PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet

.PHONY: install run demo test lint

install: .venv/.proxy

run: install
	@$(BIN)/pact-proxy serve $(if $(MODEL),--model '$(MODEL)') $(if $(API_BASE),--api-base '$(API_BASE)') $(ARGS)

demo: install
	@$(BIN)/pact-proxy replay examples/demo --html demo.html

test: lint environments gateways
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

# pip, unlike uv, finds a torch wheel that the machine keeps on disk.
.venv/.dev: .venv/.proxy
	$(BIN)/pip install --quiet --disable-pip-version-check $(TORCH)
	$(UV) --python .venv --editable '.[hylat]' --group dev
	@touch $@

include tests/environments.mk tests/tools.mk
