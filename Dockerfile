FROM python:3.11-slim AS interpreter
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
ENV PYTHONUNBUFFERED=1
WORKDIR /source

# maturin fetches Rust, which needs a linker. Only the wheel leaves this stage.
FROM interpreter AS wheel
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
COPY pyproject.toml README.md LICENSE ./
COPY app app
COPY native native
COPY schemas schemas
COPY storage storage
# A test of the image may ask for a quicker build than that of Cargo.toml.
ARG QUICK
RUN [ -z "$QUICK" ] || export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off; \
    pip wheel --no-deps --wheel-dir /wheels .

FROM interpreter AS base
RUN useradd --uid 10001 --create-home lodestore
COPY constraints.txt ./
COPY --from=wheel /wheels /wheels
RUN pip install -c constraints.txt /wheels/*.whl

# Locust and the MongoDB peer. They are not in the wheel, so they run from the source folder.
FROM base AS loadtests
RUN pip install -c constraints.txt "$(echo /wheels/*.whl)[loadtest]"
COPY loadtests loadtests
USER lodestore

# Last, so that a plain `docker build` makes the service.
FROM base AS service
# A new volume takes its owner from the folder that it is mounted over.
RUN install --directory --owner lodestore --group lodestore /data
ENV LODESTORE_DATA=/data LODESTORE_HOST=0.0.0.0 LODESTORE_PORT=8000
USER lodestore
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["lodestore", "health"]
CMD ["lodestore", "serve"]
