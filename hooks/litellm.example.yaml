# An ordinary LiteLLM config. The last two lines are all that pact-proxy needs.
# Run it with `litellm --config litellm.example.yaml`, where pact-proxy is installed.
model_list:
  - model_name: sonnet
    litellm_params:
      model: anthropic/claude-sonnet-4-5
      api_key: os.environ/ANTHROPIC_API_KEY
  - model_name: local
    litellm_params:
      model: hosted_vllm/Qwen/Qwen3-14B
      api_base: http://localhost:8000/v1
    # LiteLLM's table has no window or prices for a model that you host.
    model_info:
      max_input_tokens: 32768
      input_cost_per_token: 0.0000002
      cache_read_input_token_cost: 0.00000002
      output_cost_per_token: 0.000001

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY

litellm_settings:
  callbacks: [pact_hooks.handler]
