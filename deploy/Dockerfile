# From the repository's root: docker build -f deploy/Dockerfile -t ergo .
FROM python:3.13-slim-trixie AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY src src
COPY templates templates
COPY tests/core tests/core
RUN python -m venv /opt/ergo \
    && /opt/ergo/bin/pip install --no-cache-dir --constraint constraints.txt ".[service]"

FROM python:3.13-slim-trixie
# Debian drops old versions, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap curl git ripgrep \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --no-log-init --uid 10001 --user-group --create-home ergo \
    && install -d -o ergo -g ergo -m 0700 /var/lib/ergo /workspace
COPY --from=build /opt/ergo /opt/ergo
ENV PATH=/opt/ergo/bin:$PATH \
    AGENT_CONFIG_DIR=/var/lib/ergo/config
USER 10001:10001
WORKDIR /workspace
VOLUME ["/var/lib/ergo", "/workspace"]
EXPOSE 8642
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8642/healthz"]
ENTRYPOINT ["ergo"]
CMD ["serve", "--host", "0.0.0.0", "--data", "/var/lib/ergo/data"]
