# A range with the Debian packages that a backend needs. PACKAGE.sh, if there is one, fits that package to the range.
ARG PARENT
FROM ${PARENT}
ARG PACKAGES
COPY *.sh /opt/sandgrade/programs/
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ${PACKAGES} \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt /usr/share/doc /usr/share/man /usr/share/locale \
 && cd /opt/sandgrade/programs \
 && for package in ${PACKAGES}; do [ ! -e "$package.sh" ] || sh -eu "$package.sh" || exit; done
