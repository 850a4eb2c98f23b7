# Two images with the same Python and Ray, so that they can share a cluster. From the checkout:
#   docker build -f docker/Dockerfile --target cpu -t agogo-dist:cpu .
#   docker build -f docker/Dockerfile --target cuda -t agogo-dist:cuda .
FROM python:3.14-trixie AS base
RUN useradd --create-home --uid 1000 agogo
USER 1000
ENV HOME=/home/agogo UV_NO_CACHE=1 RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
# Images built on different days may have different patch releases of Python.
ENV RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
ENV PATH=$HOME/.agogo-venv/bin:$PATH
WORKDIR $HOME
# Without that file, a Ray head queries cloud metadata addresses.
RUN mkdir runs .ray && echo '{}' > ray_bootstrap_config.yaml
COPY --chown=1000 .python-version constraints.txt pyproject.toml README.md agogo-dist/
COPY --chown=1000 agogo_dist agogo-dist/agogo_dist
COPY --chown=1000 cluster agogo-dist/cluster
COPY --chown=1000 conf agogo-dist/conf
CMD ["python", "-m", "agogo_dist.launch"]

FROM base AS cpu
RUN UV_TORCH_BACKEND=cpu bash agogo-dist/cluster/install.sh

# PyPI's torch bundles the CUDA libraries, and the container runtime provides the driver.
FROM base AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN bash agogo-dist/cluster/install.sh
