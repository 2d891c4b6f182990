# The allowlist proxy of the hardened deployment. It builds on the sandbox image, so the two share their large layer.
ARG BASE
ARG SANDBOX
FROM ${BASE} AS packages
RUN apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends tinyproxy-bin

FROM ${SANDBOX}
COPY --from=packages /usr/bin/tinyproxy /usr/bin/tinyproxy
