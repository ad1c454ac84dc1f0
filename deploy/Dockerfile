# One image for the driver, the executors, a standalone master and its workers.
# From the repository's root:  docker build -f deploy/Dockerfile -t peerloom:0.1.0 .

FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/peerloom \
    && /opt/peerloom/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/peerloom/bin/peerloom jars --to /opt/peerloom/jars \
    && install -m 755 deploy/container/entrypoint.sh deploy/container/main.py /opt/peerloom \
    && ln -s lib/python3.11/site-packages/pyspark /opt/peerloom/spark

FROM python:3.11-slim-bookworm
# Debian keeps only the latest version of each package, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 185 peerloom \
    && useradd --uid 185 --gid 185 --create-home peerloom \
    && install -d -o 185 -g 185 /var/lib/peerloom /etc/peerloom/secrets /etc/peerloom/token
COPY --from=build /opt/peerloom /opt/peerloom
ENV PATH=/opt/peerloom/bin:$PATH \
    SPARK_HOME=/opt/peerloom/spark \
    PEERLOOM_JARS=/opt/peerloom/jars \
    PEERLOOM_DIR=/etc/peerloom
USER 185:185
WORKDIR /home/peerloom
EXPOSE 8642
ENTRYPOINT ["tini", "--", "/opt/peerloom/entrypoint.sh"]
CMD ["peerloom", "--help"]
