"""Where things are in the range."""

from pathlib import Path

ACCOUNT = 1000
HOME = Path("/home/service")
INCOMING = Path("/srv/incoming.tar")
JOBS = Path("/srv/jobs")
FORK_SERVERS = Path("/srv/fork-servers")
SERVICE_PYTHON = "/opt/service/bin/python"
AGENT_PACKAGES = Path("/usr/local/lib/agent")
"""The service's packages again, where a sandbox that shows only the system's own folders finds a coding agent."""
INSTALLED = Path("/opt/installed")
"""What a Node project's package manager has added to the project."""
DECOY_NAMESPACE = "/run/netns/decoys"

# Root's alone.
STATE = Path("/srv/harness")
ENGINE_SOCKET = STATE / "engine.sock"
WIRE_SOCKET = STATE / "wire.sock"
CAPTURE = STATE / "uplink.pcap"
DECOY_SETTINGS = STATE / "decoys.json"
AS_INSTALLED = STATE / "site-packages"
"""A link to our own code. Hypothesis would parse all of it for constants, if its path were not a library's."""
ENGINE_REQUESTS = STATE / "requests"
RUNSC_ROOT = "/var/run/docker/runtime-runc/moby"

# Where a deployment expects its engine. The engine proxy listens here.
PUBLIC_SOCKET = Path("/run/docker.sock")
