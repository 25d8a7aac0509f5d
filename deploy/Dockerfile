# From the top of the checkout: docker build -f deploy/Dockerfile -t edmstream .
FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/edmstream && /opt/edmstream/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/edmstream /opt/edmstream
RUN useradd --uid 10001 --user-group --home-dir /data --no-create-home edmstream \
    && install -d -o edmstream -g edmstream /data
# Kernels are compiled for the processor that runs them, at the first start, and kept with the state.
ENV PATH=/opt/edmstream/bin:$PATH NUMBA_CACHE_DIR=/data/kernels
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 9464
HEALTHCHECK --interval=10s --start-period=120s \
    CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/readyz', timeout=5)"]
ENTRYPOINT ["edmstream"]
CMD ["serve", "--config", "/etc/edmstream/edmstream.toml", "--metrics", "0.0.0.0:9464"]
