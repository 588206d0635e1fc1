ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/reticent
COPY requirements/runtime.txt /source/
# Such as onnxruntime, for a model that holds a scikit-learn estimator.
ARG EXTRA_PACKAGES=""
RUN /opt/reticent/bin/pip install --no-cache-dir --requirement /source/runtime.txt $EXTRA_PACKAGES
COPY pyproject.toml README.md /source/
COPY service /source/service
RUN /opt/reticent/bin/pip install --no-cache-dir --no-deps /source

FROM ${BASE_IMAGE}
# /secrets is root's, so that without a mount no secret is made only to vanish with the container.
# A new volume takes the mode of /records, and must suit whichever user owns the models.
RUN useradd --uid 1000 --user-group --no-create-home reticent \
    && mkdir /models /config /backups /secrets && mkdir --mode 1777 /records
COPY --from=build /opt/reticent /opt/reticent
# Inside a container, loopback is out of reach; docker-compose.yml publishes on the host's.
ENV PATH=/opt/reticent/bin:$PATH \
    HOME=/tmp \
    RETICENT_MODELS=/models \
    RETICENT_SECRETS=/secrets \
    RETICENT_RECORDS=/records/records.db \
    RETICENT_LOG_FORMAT=json \
    RETICENT_HOST=0.0.0.0 \
    RETICENT_PORT=8000
USER 1000:1000
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-m", "reticent.cli.probe"]
# The demo is served only until there is a model or a key, and never in production.
CMD ["reticent", "serve", "--demo-if-empty"]
