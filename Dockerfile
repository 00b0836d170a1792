# Any image with Python 3.11 or newer, its venv module and pip.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
# The pins come first, so that a change to the source does not fetch them again.
COPY requirements.txt ./
RUN python -m venv --without-pip /opt/drainguard \
 && python -m pip --python /opt/drainguard/bin/python install --no-compile --no-deps --only-binary :all: -r requirements.txt
COPY . .
RUN python -m pip wheel --no-deps --wheel-dir /wheel . \
 && python -m pip --python /opt/drainguard/bin/python install --no-compile --no-deps /wheel/drainguard-*.whl \
 && python -m pip --python /opt/drainguard/bin/python check
# The Kubernetes client only reads credentials here. Its generated calls and models are loaded on demand, so never.
RUN find /opt/drainguard/lib -regex '.*/kubernetes/.*client/\(api\|models\)/[^_][^/]*\.py' -delete

FROM ${BASE}
LABEL org.opencontainers.image.title=drainguard org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/drainguard /opt/drainguard
# Leaves bytecode for just what `serve` imports. The base has none for the standard library, and a pod with a read-only
# root would compile that at every start.
RUN /opt/drainguard/bin/python -I -c "import webhook.cli.main, webhook.cli.serve, webhook.app.run"
ENV PATH=/opt/drainguard/bin:/usr/local/bin:/usr/bin:/bin PYTHONDONTWRITEBYTECODE=1
# Left alone, glibc takes a listing's pages from its heaps after the first, and the holes that they leave stay resident.
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=1048576 MALLOC_TRIM_THRESHOLD_=2097152
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["drainguard"]
CMD ["--help"]
