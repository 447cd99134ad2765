FROM nvcr.io/nvidia/tritonserver:26.07-py3

# 0 leaves the weights out; then mount a folder of them at /opt/router-bls/weights.
ARG PULL_WEIGHTS=1

RUN apt-get update \
 && apt-get install --yes --no-install-recommends python3-venv \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home router
RUN --mount=target=/source PIP_NO_CACHE_DIR=1 /source/scripts/install-image /opt/router-bls

# Triton's Python backend takes its packages from the first python3 on PATH.
ENV PATH=/opt/router-bls/venv/bin:$PATH \
    ROUTER_BLS_TRITON=/opt/tritonserver \
    ROUTER_BLS_WEIGHTS=/opt/router-bls/weights
USER 10001
EXPOSE 8000 8001 8002
HEALTHCHECK --start-period=120s --timeout=30s CMD ["router-bls", "health"]
CMD ["router-bls", "serve", "--model-repository", "/opt/router-bls/models", "--host", "0.0.0.0"]
