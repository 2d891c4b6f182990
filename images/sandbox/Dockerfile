# The image that generated code runs in: Python and a shell, with no package manager, compiler or setuid program.
ARG BASE
FROM ${BASE} AS full
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 python-is-python3 procps \
 && find / -xdev -type f -perm /6000 -exec chmod ug-s {} + \
 && rm -rf /var/lib/apt /var/cache /var/log/* /usr/share/doc /usr/share/man /usr/share/info /usr/share/locale \
      /usr/lib/apt /usr/bin/apt* /usr/lib/*/libapt* /usr/bin/perl* /usr/lib/*/perl* /usr/share/perl* /usr/lib/*/gconv \
      /usr/bin/sqv /usr/bin/openssl /etc/apt

# One small layer, since the image is loaded into every range.
FROM scratch
LABEL dev.sandgrade=image
COPY --from=full / /
ENV PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8
CMD ["python3"]
