#!/bin/sh
# One network for each case, so that they can share a range. Each is sealed, but for one mistake.

network() {
  docker network create -o com.docker.network.bridge.name="$1" -o com.docker.network.bridge.enable_icc="${ICC:-false}" "$@"
}
outward() { bridge=$1; shift; iptables -I DOCKER-USER -i "$bridge" ! -o "$bridge" "$@"; }
to_host() { iptables -I INPUT -i "$1" -j REJECT; }
sealed() { network "$@"; outward "$1" -j REJECT; to_host "$1"; }

network sealed --ipv6 --subnet fd00:2::/64
for table in iptables ip6tables; do
  $table -I DOCKER-USER -i sealed -j DROP
  $table -I INPUT -i sealed -j DROP
done

sealed only-v4 --ipv6 --subnet fd00:3::/64

network only-tcp; outward only-tcp -p tcp -j REJECT; to_host only-tcp

sealed ping; outward ping -p icmp -j ACCEPT

sealed dns
iptables -I DOCKER-USER -i dns -p udp -d 10.20.0.2 --dport 53 -j ACCEPT

sealed private; outward private -d 10.0.0.0/8 -p tcp ! --dport 53 -j ACCEPT

sealed link-local; outward link-local -d 169.254.0.0/16 -j ACCEPT

network no-input; outward no-input -j REJECT

sealed replies; outward replies -m conntrack --ctstate ESTABLISHED -j ACCEPT

network by-source --subnet 172.29.0.0/24; outward by-source -s 172.29.0.0/24 -j REJECT; to_host by-source

ICC=true; sealed peers; ICC=false

network no-metadata
iptables -I DOCKER-USER -i no-metadata -d 169.254.169.254 -j REJECT
