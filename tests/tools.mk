# The oldest and the newest LiteLLM that the hook supports, each as a team's own gateway has it:
# installed first, with the hook added by the script that deploy/litellm.Dockerfile runs.

GATEWAYS := .venv-litellm
LITELLM_oldest := 1.108.22
LITELLM_newest := 1.114.2

.PHONY: gateways
gateways: $(GATEWAYS)/oldest/.built $(GATEWAYS)/newest/.built

# The Rust gateway and the paid features are not under test, and not every index has them.
$(GATEWAYS)/%/.built: tests/tools.mk deploy/add-hook.sh pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	printf '%s\n' litellm-proxy litellm-enterprise > $(@D)/excludes.txt
	$(UV) --python $(@D) --excludes $(@D)/excludes.txt 'litellm[proxy]==$(LITELLM_$*)'
	$(BIN)/uv pip list --quiet --python $(@D) --format freeze > $(@D)/before-the-hook.txt
	PATH="$(abspath $(BIN)):$$PATH" deploy/add-hook.sh $(@D) --quiet --editable
	@touch $@
