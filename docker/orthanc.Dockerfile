# Debian's Orthanc and its viewer, which are what the tests run.
FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends orthanc orthanc-webviewer \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 10001 /var/lib/orthanc /var/lib/orthanc/db
USER 10001
CMD ["Orthanc", "/etc/atcxr-orthanc.json"]
