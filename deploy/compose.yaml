# The proxy and its Redis on one machine. docs/operations.md says what to put in deploy/.env.
name: pact-proxy

x-service: &service
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  proxy:
    <<: *service
    build: {context: .., dockerfile: deploy/proxy.Dockerfile}
    ports: ["127.0.0.1:4000:4000"]
    env_file: [{path: .env, required: false}]
    environment:
      PACT_REDIS_URL: redis://redis:6379/0
      PACT_REDIS_PASSWORD: &password ${PACT_REDIS_PASSWORD:?choose one, and put it in deploy/.env}
    volumes: ["proxy:/data"] # keeps a generated master key
    tmpfs: [/tmp]
    # Open streams have 600 s to finish.
    stop_grace_period: 620s
    depends_on:
      redis: {condition: service_healthy}

  redis:
    <<: *service
    image: redis:7.4-alpine
    user: redis
    command: [
      redis-server,
      --appendonly, "yes",
      --maxmemory, 1gb,
      --maxmemory-policy, volatile-lru,
      --requirepass, *password,
    ]
    environment:
      REDISCLI_AUTH: *password
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 2m

volumes:
  proxy:
  redis:
