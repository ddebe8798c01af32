apiVersion: v2
name: pact-proxy
description: A LiteLLM proxy that shrinks the context of coding agents
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
