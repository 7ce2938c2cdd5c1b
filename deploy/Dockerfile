# From the repository's root:  docker build -f deploy/Dockerfile -t shadowlane:0.1.0 .
FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY requirements/base.txt requirements/
RUN python -m venv /opt/shadowlane \
    && /opt/shadowlane/bin/pip install --no-deps -r requirements/base.txt
COPY LICENSE README.md pyproject.toml ./
COPY contracts contracts
COPY schemas/clickhouse schemas/clickhouse
COPY services services
COPY streams streams
RUN /opt/shadowlane/bin/pip install --no-deps .

FROM python:3.11-slim
# The user needs a name, because `shadowlane mode` records who made a change.
RUN groupadd --gid 10001 shadowlane \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /tmp --shell /usr/sbin/nologin shadowlane \
    && install --directory --owner 10001 --group 10001 --mode 700 /var/lib/shadowlane
COPY --from=build /opt/shadowlane /opt/shadowlane
ENV PATH=/opt/shadowlane/bin:$PATH HOME=/tmp PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# Mount shadowlane.yaml here, and every command finds it.
WORKDIR /etc/shadowlane
USER 10001:10001
EXPOSE 8400
ENTRYPOINT ["shadowlane"]
CMD ["run"]
