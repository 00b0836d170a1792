# Any image with Python 3.11 or newer, its venv module and pip.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
# The pins come first, so that a change to the source does not fetch them again.
COPY requirements.txt ./
RUN python -m venv --without-pip /opt/drainguard \
 && python -m pip --python /opt/drainguard/bin/python install --no-deps --only-binary :all: -r requirements.txt
COPY . .
RUN python -m pip wheel --no-deps --wheel-dir /wheel . \
 && python -m pip --python /opt/drainguard/bin/python install --no-deps /wheel/drainguard-*.whl \
 && python -m pip --python /opt/drainguard/bin/python check

FROM ${BASE}
LABEL org.opencontainers.image.title=drainguard org.opencontainers.image.licenses=Apache-2.0
COPY --from=build /opt/drainguard /opt/drainguard
ENV PATH=/opt/drainguard/bin:/usr/local/bin:/usr/bin:/bin PYTHONDONTWRITEBYTECODE=1
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["drainguard"]
CMD ["--help"]
