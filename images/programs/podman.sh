#!/bin/sh
# Fits rootless Podman to a range, which has no systemd, and whose root file system cannot hold overlays.
install -d -o service -g service /srv/podman /home/service/.config /home/service/.config/containers
cat >/home/service/.config/containers/storage.conf <<END
[storage]
driver = "overlay"
graphroot = "/srv/podman/storage"
runroot = "/srv/podman/run"
END
cat >/etc/containers/containers.conf <<END
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
END

# Podman keeps one pause process for each account. On a real host it is older than the service, and outlives it.
cat >>/opt/sandgrade/prepare.sh <<END
(cd / && setpriv --reuid service --regid service --init-groups --reset-env podman unshare true) >/dev/null 2>&1 || true
END
