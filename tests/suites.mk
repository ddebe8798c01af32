# Each folder of tests/ is a suite, with a pytest of its own that collects nothing else.
# One more runs at a time than a small machine has cores, because tests also wait.

JOBS ?= 3

# Tracing doubles a test's time, but costs nearly nothing on Python 3.14. If TEST_PYTHON names
# one, it runs every suite that needs no torch.
TESTS := $(if $(TEST_PYTHON),.venv-tests,.venv)
WITH_TORCH := hylat_bridge deploy

RUNNER := pytest
WITH_FORKS := $(TESTS)/bin/python -m tests.support.forked
SIDE_BY_SIDE = $(MAKE) --keep-going --no-print-directory RUNNER='$(RUNNER)'
SYNC := $(if $(filter output-sync,$(.FEATURES)),--output-sync)

# Parts of a folder that are suites of their own.
FILES_agents := $(wildcard tests/e2e/test_*agents.py)
FILES_installs := tests/e2e/test_install.py tests/e2e/test_own_gateway.py
FILES_e2e := tests/e2e $(addprefix --ignore=,$(FILES_agents) $(FILES_installs))
FILES_promises := tests/core/promises
FILES_core := tests/core --ignore=$(FILES_promises)

FOUND := $(sort $(shell find tests -name 'test_*.py' | cut -d/ -f2))
# The longest go first, so that all end together.
LONG := hylat_bridge agents e2e gateway installs deploy hooks store replay trial doctor
SUITES := $(LONG) promises $(filter-out $(LONG),$(FOUND))
QUICK := promises core store routes dialects savings $(filter %.py,$(FOUND))
# These wait for no server and no clock. They run at low priority, on what the others leave idle.
PATIENT := promises core fuzz dialects savings

# Of these, only the child processes count towards the floor.
UNTRACED := agents deploy e2e fuzz hylat_bridge installs promises routes

.PHONY: check test patient-suites other-suites test-agents test-environments $(SUITES:%=suite-%)

check: .venv/.dev $(TESTS)/.dev
	@$(WITH_FORKS) $(SIDE_BY_SIDE) $(SYNC) --jobs $(JOBS) \
		lint $(addprefix suite-,$(filter $(QUICK),$(SUITES)))

test: RUNNER := coverage run -m pytest
test: test-environments
	$(BIN)/coverage erase
	@$(WITH_FORKS) $(SIDE_BY_SIDE) --jobs 2 other-suites patient-suites
	$(TESTS)/bin/coverage combine --quiet
	$(TESTS)/bin/coverage report

# Without MAKEFLAGS, each has job slots of its own.
other-suites:
	@MAKEFLAGS= $(SIDE_BY_SIDE) $(SYNC) --jobs $(JOBS) \
		$(addprefix suite-,$(filter-out $(PATIENT),$(SUITES)))

patient-suites:
	@MAKEFLAGS= nice $(SIDE_BY_SIDE) $(SYNC) --jobs 2 lint $(PATIENT:%=suite-%)

# All ten agents. SWE_AGENT names a checkout of SWE-agent that is installed in its own .venv.
test-agents: .venv/.dev environments more-environments
	$(BIN)/pytest --quiet -m '' $(FILES_agents)

test-environments: .venv/.dev $(TESTS)/.dev environments gateways

.venv-tests/.dev: pyproject.toml $(LOCK) | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(TEST_PYTHON) $(@D)
	$(UV) --python $(@D) --constraints $(LOCK) --editable . --group dev
	@touch $@

$(SUITES:%=suite-%): suite-%: .venv/.dev $(TESTS)/.dev
	@.ci/timed $* $(if $(filter $*,$(WITH_TORCH)),.venv,$(TESTS))/bin/$(RUNNER) \
		--quiet --durations=8 --durations-min=2 \
		$(if $(filter $*,$(UNTRACED)),--trace-only-children) $(or $(FILES_$*),tests/$*)
