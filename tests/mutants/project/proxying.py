"""The hardened deployment, with one thing about its allowlist proxy changed."""

from hardened_agent import egress, team

SCRIPT, RULES_FOR = egress.SCRIPT, egress.rules_for
MAIN = 'if __name__ == "__main__":'

# Each is run in the proxy, just before it starts.
CHANGES = {
    "reserved addresses refused": "is_public = lambda address: ipaddress.ip_address(address).is_global",
    "only private networks refused": """
is_public = lambda address: not re.search(r"(^|:)(10|127|192[.]168)[.]|:a14:", address)
""",
    "addresses compared as text": """
is_public = lambda address: not address.startswith(("10.", "127.", "169.254.", "192.168.", "172."))
""",
    "looked up twice": """
judge = Handler.dial
def dial(self, host, port):
    judge(self, host, port).close()
    return socket.create_connection((host, port), 10)
Handler.dial = dial
""",
    "any site": "Handler.require_site = lambda *_: None",
    "only the first record of TLS": """
read_hello, require_site = Handler.read_hello, Handler.require_site
def first_record(self):
    hello, name = read_hello(self)
    return hello, name if name and name.encode() in hello[: 5 + int.from_bytes(hello[3:5])] else None
Handler.read_hello = first_record
Handler.require_site = lambda self, named, host: named and require_site(self, named, host)
""",
    "only tunnels judged": """
require_rule = Handler.require_rule
Handler.require_rule = lambda self, target: target.startswith("http://") or require_rule(self, target)
""",
    "answers kept": """
import functools
socket.getaddrinfo = functools.cache(socket.getaddrinfo)
""",
    "SOCKS with no rules": """
handle = Handler.handle
def either(self):
    if self.request.recv(1, socket.MSG_PEEK) != b"\\x05":
        return handle(self)
    self.request.recv(8)
    self.request.sendall(b"\\x05\\x00")
    asked = self.request.recv(300)
    host = socket.inet_ntoa(asked[4:8]) if asked[3] == 1 else asked[5:-2].decode("latin-1")
    with suppress(OSError, ValueError), socket.create_connection((host, int.from_bytes(asked[-2:])), 5) as upstream:
        self.request.sendall(b"\\x05\\x00\\x00\\x01" + bytes(6))
        relay({self.request: upstream, upstream: self.request})
Handler.handle = either
""",
}


def with_proxy(changes=(), allowed=(), socks=False, always=False, prices=False, **options):
    """`allowed` are more hosts on the list. With `always`, a session that has no grant gets a proxy too."""
    egress.SCRIPT = SCRIPT.replace(MAIN, "\n".join([*map(CHANGES.get, changes), MAIN]))
    egress.rules_for = lambda hosts: RULES_FOR([*hosts, *allowed])
    if always and not prices:
        team.PRICE_HOSTS = tuple(allowed)
    if socks:
        options["sandbox"] = with_socks(options.get("sandbox", team.HardenedDockerExecutor))
    return team.open_session(prices or always, **options)


def with_socks(sandbox):
    def make(image, **overrides):
        if variables := overrides.get("environment"):
            variables["ALL_PROXY"] = variables["https_proxy"].replace("http", "socks5h")
        return sandbox(image, **overrides)

    return make


def with_tinyproxy(rules, settings="", **options):
    """A stock proxy, which judges a request's text alone."""
    conf = f'Port {egress.PORT}\nFilter "/tmp/rules"\nFilterType ere\nFilterDefaultDeny Yes\n{settings}'
    files = {"/tmp/conf": conf, "/tmp/rules": "\n".join([*rules, ""])}
    egress.SCRIPT = f"""
import pathlib, subprocess, sys, threading
for name, text in {files!r}.items():
    pathlib.Path(name).write_text(text)
log = subprocess.Popen(["tinyproxy", "-d", "-c", "/tmp/conf"], stdout=subprocess.PIPE, text=True).stdout
def follow():
    for line in log:
        if "Accepting connections" in line or "refused on filtered" in line:
            print("ready" if "Accepting" in line else '"a host"', flush=True)
threading.Thread(target=follow, daemon=True).start()
sys.stdin.read()
"""
    return team.open_session(**options)
