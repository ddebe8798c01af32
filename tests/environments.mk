# The real agents that the tests drive. Each pins its own LiteLLM, so each has its own environment.

AGENTS := .venv-agents
# uv downloads Python 3.12 if it finds none. pyenv's shim runs only once that version is selected.
AGENT_PYTHON ?= 3.12
AGENT_VENV = PYENV_VERSION=3.12 $(BIN)/uv venv --quiet --clear --python $(AGENT_PYTHON) $(@D)
AGENT_INSTALL = $(BIN)/uv pip install --quiet --python $(@D)

.PHONY: environments
environments: $(AGENTS)/mini/.built $(AGENTS)/openhands/.built

$(AGENTS)/mini/.built: tests/environments.mk | $(BIN)/uv
	$(AGENT_VENV)
	$(AGENT_INSTALL) mini-swe-agent==2.4.6
	@touch $@

$(AGENTS)/openhands/.built: tests/environments.mk | $(BIN)/uv
	$(AGENT_VENV)
	$(AGENT_INSTALL) openhands-sdk==1.58.2 openhands-tools==1.58.2
	@touch $@
