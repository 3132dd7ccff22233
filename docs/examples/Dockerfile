# From the repository's root: docker build -f docs/examples/Dockerfile -t runwatch .

FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY client client
COPY server server
RUN python -m venv /opt/runwatch && /opt/runwatch/bin/pip install --no-cache-dir '.[postgres]'

FROM python:3.13-slim
RUN useradd --uid 10001 --no-create-home --home-dir /data runwatch && install -d -o runwatch /data
COPY --from=build /opt/runwatch /opt/runwatch
# Kubernetes can check runAsNonRoot only for a number.
USER 10001
WORKDIR /data
VOLUME /data
ENV PATH=/opt/runwatch/bin:$PATH
ENV RUNWATCH_DB=/data/runwatch.db
ENV RUNWATCH_LISTEN=0.0.0.0:50051
ENV RUNWATCH_HTTP_LISTEN=0.0.0.0:8080
EXPOSE 50051 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8080'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["runwatch"]
CMD ["serve"]
