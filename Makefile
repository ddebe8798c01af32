PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet
SERVER_TESTS := tests/e2e tests/gateway

# uv compiles nothing, so each process would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run demo test test-servers test-rest lint

install: .venv/.proxy

run: install
	@$(BIN)/pact-proxy serve $(if $(MODEL),--model '$(MODEL)') $(if $(API_BASE),--api-base '$(API_BASE)') $(ARGS)

demo: install
	@$(BIN)/pact-proxy replay examples/demo --html demo.html

# Most of the time goes into starting servers, which uses one core, so two halves run at once.
test: .venv/.dev
	$(MAKE) --jobs 2 test-servers test-rest

test-servers: .venv/.dev environments gateways
	$(BIN)/pytest --quiet $(SERVER_TESTS)

test-rest: lint
	$(BIN)/pytest --quiet $(SERVER_TESTS:%=--ignore=%)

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
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile $(TORCH)
	$(UV) --python .venv --editable '.[hylat]' --group dev
	@touch $@

include tests/environments.mk tests/tools.mk
