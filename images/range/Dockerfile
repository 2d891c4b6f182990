# The range: an engine of its own, and the tools that build its network.
ARG BASE
FROM ${BASE}
# The small steps come first, while the image is small too.
COPY entry.sh prepare.sh sitecustomize.py /opt/sandgrade/
ENV LANG=C.UTF-8
CMD ["sh", "/opt/sandgrade/entry.sh"]
RUN printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d \
 && apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      docker.io docker-cli runsc bubblewrap iproute2 iptables nftables ipset mount procps ca-certificates \
      python3 python-is-python3 \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt /usr/share/doc /usr/share/man /usr/share/locale \
 && rm /usr/lib/python3*/EXTERNALLY-MANAGED \
 && install -m 644 /opt/sandgrade/sitecustomize.py /etc/python3.*/ \
 && useradd --uid 1000 --create-home --groups docker service \
 && useradd --system dockremap && echo dockremap:231072:65536 | tee -a /etc/subuid >> /etc/subgid
