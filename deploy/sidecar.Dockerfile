# From the project's root: docker build -f deploy/sidecar.Dockerfile -t hylat-bridge:0.1.0 .
FROM ghcr.io/astral-sh/uv:0.13.15 AS uv

# PyTorch's wheels bring their own CUDA libraries. The node supplies the driver.
FROM python:3.12-slim
# With --no-deps, because the package's own dependencies are those of the proxy.
RUN --mount=from=uv,source=/uv,target=/usr/local/bin/uv --mount=target=/source \
    uv pip install --system --no-cache --compile-bytecode --group /source/pyproject.toml:sidecar \
    && uv pip install --system --no-cache --compile-bytecode --no-deps /source \
    && useradd --uid 10001 --create-home --home-dir /cache --skel /dev/null hylat

USER 10001:10001
ENV HOME=/cache HF_HOME=/cache PYTHONUNBUFFERED=1
EXPOSE 8100
HEALTHCHECK --start-period=30m --timeout=10s CMD ["python", "-c", \
    "import urllib.request as r; r.urlopen('http://127.0.0.1:8100/health')"]
ENTRYPOINT ["hylat-bridge", "serve", "--host", "0.0.0.0", "--adapter", "/adapter"]
