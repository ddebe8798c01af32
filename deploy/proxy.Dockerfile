# From the project's root: docker build -f deploy/proxy.Dockerfile -t pact-proxy:0.1.0 .
FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

FROM python:3.12-slim
# The root file system is read-only in a pod, so Python could not cache its bytecode there.
RUN --mount=from=uv,source=/uv,target=/usr/local/bin/uv --mount=target=/source \
    uv pip install --system --no-cache --compile-bytecode /source \
    && useradd --uid 10001 --create-home --home-dir /data --skel /dev/null pact

USER 10001:10001
ENV HOME=/data PACT_HOME=/data PYTHONUNBUFFERED=1
EXPOSE 4000
HEALTHCHECK --start-period=5m --timeout=10s CMD ["python", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:4000/health/liveliness')"]
ENTRYPOINT ["pact-proxy", "serve", "--host", "0.0.0.0"]
