PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
UV := $(BIN)/uv pip install --quiet
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
LOCK := requirements.lock

# uv compiles nothing, so each process would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install run demo lint lock

install: .venv/.proxy

run: install
	@$(BIN)/pact-proxy serve $(if $(MODEL),--model '$(MODEL)') $(if $(API_BASE),--api-base '$(API_BASE)') $(ARGS)

demo: install
	@$(BIN)/pact-proxy replay examples/demo --html demo.html

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	.ci/timed mypy $(BIN)/mypy

# Pins stay unless pyproject.toml rules them out; `make lock ARGS=--upgrade` moves them all.
# Which build of torch a machine gets, and so which GPU libraries, is left to TORCH.
lock: | $(BIN)/uv
	echo '$(TORCH)' | $(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev \
		--universal --python-version 3.11 --constraints - --no-annotate \
		--custom-compile-command 'make lock' --output-file $(LOCK) $(ARGS)
	grep -vE '^(torch=|triton=|nvidia-|cuda-)' $(LOCK) > $(LOCK).new && mv $(LOCK).new $(LOCK)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(PIP) --constraint $(LOCK) uv

.venv/.proxy: pyproject.toml $(LOCK) | $(BIN)/uv
	$(UV) --python .venv --constraints $(LOCK) --editable .
	@touch $@

# The machine may keep a torch wheel on disk. uv unpacks it faster, but reads no setting of pip's.
INSTALL_TORCH := $(if $(PIP_FIND_LINKS),\
	$(UV) --python .venv $(addprefix --find-links=,$(PIP_FIND_LINKS)),$(PIP) --no-compile)

.venv/.dev: .venv/.proxy
	$(INSTALL_TORCH) --constraint $(LOCK) $(TORCH)
	$(UV) --python .venv --constraints $(LOCK) --editable '.[hylat]' --group dev
	@touch $@

include tests/environments.mk tests/tools.mk tests/suites.mk
