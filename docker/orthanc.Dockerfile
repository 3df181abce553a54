# Debian's Orthanc and its viewer, which are what the tests run.
FROM debian:bookworm-slim
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends orthanc orthanc-webviewer \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner orthanc /var/lib/orthanc/db
USER orthanc
CMD ["Orthanc", "/etc/atcxr-orthanc.json"]
