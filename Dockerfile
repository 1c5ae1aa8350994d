FROM python:3.14-slim AS build
COPY . /src
# http-ece has no wheel. It is plain Python, and pip fetches setuptools to build it, so no compiler is needed.
RUN python -m venv /opt/hushgate \
    && /opt/hushgate/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM python:3.14-slim
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home hushgate \
    && install --directory --owner hushgate --group hushgate --mode 700 /data
COPY --from=build /opt/hushgate /opt/hushgate
# Set here and not by an entry script, so that commands under `docker exec` find the same config and data.
ENV PATH=/opt/hushgate/bin:$PATH \
    XDG_CONFIG_HOME=/data/config \
    XDG_STATE_HOME=/data/state \
    HUSHGATE_IN_CONTAINER=1 \
    HUSHGATE_LISTEN=0.0.0.0:8470
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8470
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s \
    CMD ["python", "-I", "-c", "import http.client, os, sys; c = http.client.HTTPConnection(os.environ['HUSHGATE_LISTEN']); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["hushgate"]
CMD ["run"]
