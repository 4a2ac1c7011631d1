FROM python:3.11-slim AS base
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
ENV PYTHONUNBUFFERED=1
RUN useradd --uid 10001 --create-home lodestore
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY app app
COPY schemas schemas
COPY storage storage
RUN pip install -c constraints.txt .

# Locust and the MongoDB peer. They are not in the wheel, so they run from the source folder.
FROM base AS loadtests
RUN pip install -c constraints.txt ".[loadtest]"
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
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "import os, urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:' + os.environ['LODESTORE_PORT'] + '/health')"]
CMD ["lodestore", "serve"]
