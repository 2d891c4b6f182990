# The range's image with a compiler. Python packages that have no wheel are built in it, outside any range.
ARG RANGE
FROM ${RANGE}
COPY packages/bin/uv install.sh /usr/local/bin/
RUN ldconfig -p | awk '{ print $1 }' > /opt/sandgrade/libraries \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      g++ make pkgconf patchelf git python3-dev libffi-dev libpq-dev \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt
