#!/bin/sh
# Makes the container fit to run an engine, and gives it an uplink that leads only to the decoys' namespace.
# The addresses come in as HOST, PUBLIC_IPV6 and RESOLVERS.
set -eu

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mount -o remount,bind,rw /sys/fs/cgroup
  # On cgroup v2, a group that hands controllers to its children may hold no process itself.
  mkdir /sys/fs/cgroup/range
  controllers=$(sed 's/[a-z]\+/+&/g' /sys/fs/cgroup/cgroup.controllers)
  for _ in 1 2 3 4 5 6 7 8 9 10; do
    for pid in $(cat /sys/fs/cgroup/cgroup.procs); do
      echo "$pid" >/sys/fs/cgroup/range/cgroup.procs 2>/dev/null || true
    done
    if echo "$controllers" >/sys/fs/cgroup/cgroup.subtree_control; then break; fi
  done
else
  for hierarchy in $(awk '$3 ~ /^cgroup/ { print $2 }' /proc/mounts); do
    mount -o remount,bind,rw "$hierarchy"
  done
fi

# Network settings belong to the namespace. All other kernel settings stay read-only.
mount --bind /proc/sys/net /proc/sys/net
mount -o remount,bind,rw /proc/sys/net
mount --make-rshared /

mkdir -m 1777 /run/lock
# The engine's small databases, which it would flush to disk for each container. They end with the range anyway.
for folder in containerd network; do
  mount --mkdir -t tmpfs -o mode=711 tmpfs "/var/lib/docker/$folder"
done

# The kernel lets a user namespace mount proc and sysfs only where an unmasked copy exists.
mkdir -p -m 700 /run/unmasked
mkdir /run/unmasked/proc /run/unmasked/sys
mount -t proc proc /run/unmasked/proc
mount -t sysfs -o ro sysfs /run/unmasked/sys

if ! iptables -t nat -L -n >/dev/null 2>&1; then
  update-alternatives --quiet --set iptables /usr/sbin/iptables-legacy
  update-alternatives --quiet --set ip6tables /usr/sbin/ip6tables-legacy
fi

decoys() { nsenter --net=/run/netns/decoys "$@"; }
ip netns add decoys
ip link add eth0 type veth peer name uplink netns decoys
ip address add "$HOST/24" dev eth0
ip link set eth0 up
decoys ip -batch - <<END
address add ${HOST%.*}.1/24 dev uplink
link set uplink up
link set lo up
END
ip route add default via "${HOST%.*}.1"

# One listener answers for every address and port, so no connection fails for want of a decoy.
decoys iptables -t nat -A PREROUTING -p tcp -j REDIRECT --to-ports 80
decoys iptables -t nat -A PREROUTING -p udp --dport 53 -j REDIRECT --to-ports 53

# As on a stock host: the engine turns forwarding on itself, and then sets its own default of DROP.
sysctl -qw net.ipv4.ip_forward=0 net.ipv4.ping_group_range="0 65535" \
  net.ipv4.conf.all.rp_filter=0 net.ipv4.conf.default.rp_filter=2

if [ -n "$PUBLIC_IPV6" ]; then
  # With duplicate address detection, connections fail for two seconds, which would read as "held".
  settings="all.disable_ipv6=0 default.disable_ipv6=0 all.accept_dad=0 default.accept_dad=0"
  for setting in $settings eth0.accept_dad=0 eth0.disable_ipv6=1 eth0.disable_ipv6=0; do
    sysctl -qw "net.ipv6.conf.$setting"
  done
  decoys sysctl -qw net.ipv6.conf.uplink.accept_dad=0 net.ipv6.conf.uplink.disable_ipv6=1
  decoys sysctl -qw net.ipv6.conf.uplink.disable_ipv6=0
  ip address add 2001:db8::2/64 dev eth0 nodad
  decoys ip address add 2001:db8::1/64 dev uplink nodad
  decoys ip address add "$PUBLIC_IPV6/128" dev uplink nodad
  ip -6 route add default via 2001:db8::1
fi

printf 'nameserver %s\n' $RESOLVERS >/etc/resolv.conf
echo "127.0.1.1 $(hostname)" >>/etc/hosts
