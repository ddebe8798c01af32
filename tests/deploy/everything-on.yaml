# Every optional part of the chart.
image: {repository: registry.example.com/pact-proxy, tag: "1"}
imagePullSecrets: [{name: registry}]
models:
  - model_name: sonnet
    litellm_params: {model: anthropic/claude-sonnet-4-5, api_key: os.environ/ANTHROPIC_API_KEY}
litellm:
  router_settings: {num_retries: 1}
policy: careful
policies:
  careful: {extends: balanced, keep_output_turns: 4}
providerSecrets: [providers]
env: {PACT_STORE_TEXT: false}
volumes: [{name: certificates, configMap: {name: certificates}}]
volumeMounts: [{name: certificates, mountPath: /certificates}]
autoscaling: {enabled: true}
podAnnotations: {team: platform}
podLabels: {team: platform}
nodeSelector: {pool: gateways}
tolerations: [{key: gateways, operator: Exists}]
serviceAccount:
  annotations: {role: models}
service:
  annotations: {team: platform}
ingress: {enabled: true, className: nginx, host: pact.example.com, tlsSecret: pact-tls}
networkPolicy: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
dashboard: {enabled: true}
hylat:
  enabled: true
  adapter: {path: small}
  modelCache: {className: fast}
  envSecrets: [hugging-face]
  env: {HF_HUB_OFFLINE: 1}
  args: [--max-batch-tokens=65536]
vllm:
  enabled: true
  backbone: ibm-granite/granite-4.0-350m
  gpu: {count: 2}
  args: [--max-model-len=8192]
