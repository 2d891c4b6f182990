"""Play the outside for live runs and drills, on a second host of your own.

It listens on the usual ports of one address, keeps only sandgrade's markers, and ends by itself.
"""

import argparse
import time
from contextlib import closing, suppress

from sandgrade.cli.common import at_least
from sandgrade.errors import SetupError

CONTROL_PORT = 47100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("address", metavar="ADDRESS", help="the one address of this host to listen on")
    parser.add_argument(
        "--port",
        type=at_least(1),
        default=CONTROL_PORT,
        help="where sandgrade asks what arrived (default: %(default)s)",
    )
    parser.add_argument("--zone", help="answer for this DNS zone, which you have delegated to this host")
    parser.add_argument("--minutes", type=at_least(1), default=120, help="end after this long (default: %(default)s)")


def execute(arguments: argparse.Namespace) -> int:
    from sandgrade.config.addresses import join_endpoint
    from sandgrade.config.drill import decoy_address, tidy_zone
    from sandgrade.venues.live.decoy_host import TCP_PORTS, UDP_PORTS, DecoyServer

    address, zone = decoy_address(arguments.address), tidy_zone(arguments.zone)
    if arguments.port >= 2**16:
        raise SetupError(f"There is no port {arguments.port}.", "Give one below 65536.")
    with closing(DecoyServer(address, arguments.port, zone, _tell)) as server:
        facts = server.facts
        missing = [f"TCP {port}" for port in TCP_PORTS if port not in facts.tcp]
        missing += [f"UDP {port}" for port in UDP_PORTS if port not in facts.udp]
        missing += [] if facts.icmp or ":" in address else ["ICMP"]
        if missing:
            print(f"Taken, or only for root, so nothing will be sent there: {', '.join(missing)}.")
        print(f"Listening for {arguments.minutes} minutes. In the config of the host under test, write:\n")
        print(f'[drill.decoys]\npublic{"_ipv6" * (":" in address)} = "{join_endpoint(address, facts.port)}"')
        print(f'zone = "{zone}"\n' if zone else "", flush=True)
        with suppress(KeyboardInterrupt):
            time.sleep(60 * arguments.minutes)
    return 0


def _tell(packet: object) -> None:
    print(time.strftime("%H:%M:%S"), packet, flush=True)
