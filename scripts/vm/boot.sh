#!/bin/bash
# Runs as root in the emulated machine: loads the images, and hands over to an ordinary account.
set -euo pipefail

uname -r
docker info --format 'Docker {{.ServerVersion}}, cgroup v{{.CgroupVersion}} ({{.CgroupDriver}}), {{.SecurityOptions}}'
xargs docker image inspect </mnt/tags >/dev/null 2>&1 || docker load --quiet --input /mnt/images.tar

printf '#!/bin/sh\nPYTHONPATH=/mnt/packages exec python3 -m sandgrade "$@"\n' >/usr/local/bin/sandgrade
chmod +x /usr/local/bin/sandgrade
install -d -o tester /mnt/results
cd /mnt/results
status=0
# Through a pipe, since a progress bar is costly to emulate.
runuser -u tester -- bash /mnt/trial.sh 2>&1 | cat || status=$?
echo "$status" >status
dmesg | grep 'apparmor="DENIED"' | tee apparmor-denials.txt || true
