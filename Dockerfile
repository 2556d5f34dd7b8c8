# bubblewrap needs three security options at run time: see docs/deploy.md.
# BASE is any Debian or Ubuntu image whose `python3` is 3.11 or later, and has `venv`.
ARG BASE=docker.io/library/python:3.12-slim-bookworm

# hadolint ignore=DL3006
FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY flakebot flakebot
RUN python3 -m venv /opt/flakebot && /opt/flakebot/bin/pip install --no-cache-dir .

# hadolint ignore=DL3006
FROM ${BASE}
# The compilers are for the projects under test. tini reaps what killed sandboxes leave.
# Versions are not pinned, because Debian withdraws the old one with each security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates g++ git make tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home flakebot \
    && install --directory --owner flakebot --group flakebot --mode 700 /var/lib/flakebot
COPY --from=build /opt/flakebot /opt/flakebot

ENV PATH=/opt/flakebot/bin:$PATH \
    FLAKEBOT_DATA=/var/lib/flakebot \
    FLAKEBOT_HOST=0.0.0.0 \
    FLAKEBOT_PORT=8080
USER 10001
WORKDIR /var/lib/flakebot
VOLUME /var/lib/flakebot
EXPOSE 8080
HEALTHCHECK --start-period=30s --timeout=10s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', os.environ['FLAKEBOT_PORT']); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["tini", "--", "flakebot"]
CMD ["serve"]
