# The proxy's models under compose.hylat.yaml: the sidecar's own, and any other by its name.
model_list:
  - model_name: hylat
    litellm_params:
      model: hosted_vllm/hylat
      api_base: http://hylat:8100/v1
      api_key: os.environ/HYLAT_TOKEN
    model_info:
      pact_hylat_url: http://hylat:8100
  - model_name: "*"
    litellm_params:
      model: "*"
