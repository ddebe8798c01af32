# Adds the latent sidecar: docker compose -f deploy/compose.yaml -f deploy/compose.hylat.yaml up
services:
  proxy:
    command: [--config, /config/litellm.yaml]
    environment:
      HYLAT_TOKEN: &token ${HYLAT_TOKEN:?choose one, and put it in deploy/.env}
    volumes: ["./litellm.hylat.yaml:/config/litellm.yaml:ro"]

  hylat:
    build: {context: .., dockerfile: deploy/sidecar.Dockerfile}
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    gpus: all # remove this line to run on the CPU
    environment:
      HYLAT_TOKEN: *token
      HF_TOKEN: ${HF_TOKEN:-}
    volumes:
      - type: bind
        source: ${HYLAT_ADAPTER:?put the adapter's absolute path in deploy/.env}
        target: /adapter
        read_only: true
      - models:/cache
    tmpfs: [/tmp]

volumes:
  models:
