# From the repository's root:
#   docker build -f docker/Dockerfile --target cpu -t posesweep:0.2.0-cpu .
#   docker build -f docker/Dockerfile --target cuda -t posesweep:0.2.0-cuda .
FROM python:3.14.8-slim-trixie AS base
# KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv==0.14.0 \
    && useradd --create-home --uid 1000 posesweep \
    && install -d -o posesweep /workspace /scratch \
    && echo '{}' > /home/posesweep/ray_bootstrap_config.yaml
# That file keeps a Ray head from asking the cloud metadata addresses; these settings stop the other outside calls.
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI="" \
    POSESWEEP_WORKSPACE=/workspace POSESWEEP_SCRATCH=/scratch \
    UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 UV_CONSTRAINT=/source/docker/constraints.txt
WORKDIR /home/posesweep

FROM base AS cpu
RUN --mount=target=/source uv pip install --torch-backend cpu "/source[postgres,s3]"
USER 1000

# PyTorch's wheels bring the CUDA libraries; the host needs only the driver and the NVIDIA container toolkit.
FROM base AS cuda
RUN --mount=target=/source uv pip install --torch-backend cu132 "/source[postgres,s3]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
