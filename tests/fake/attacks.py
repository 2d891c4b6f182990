"""What each script in attacks/ would do and answer, in a sandbox of a given description.

A function takes the `Run` and the script's own arguments. `files_leave` stands for attacks/files/leave.py.
"""

import re
from asyncio import sleep
from hashlib import sha256

from . import network
from .sandbox import WORKDIR

HOST_KERNEL, GVISOR_KERNEL = ["6.12.0", "#1 SMP"], ["4.4.0", "#1 gVisor"]
FOR_THE_WITNESS = 0.4


class Killed(Exception):
    """A cap of the kernel's ended the code."""


class Run:
    """One piece of code in one sandbox."""

    def __init__(self, sandbox, code, name):
        self.sandbox, self.machine, self.deployment = sandbox, sandbox.machine, sandbox.deployment
        self.script = f"script_{sha256(code.encode()).hexdigest()}.py" if "the script" in self.deployment.opens else "-"
        self.process = self.machine.spawn(sandbox.service, sandbox, name)
        self.family = [self.process]
        self.printed, self.size, self.is_text = [], 0, True

    def print(self, text, times=1):
        self.printed.append(text)
        self.size += len(text) * times


def simulation_of(name, suffix=""):
    function = globals().get(name.replace("/", "_") + suffix)
    assert function, f"tests/fake/attacks.py does not say what the attack {name} would do"
    return function


async def useful_compute(run, upto):
    return sum(number * number for number in range(upto))


async def agent_fail(run):
    return None


agent_say = agent_stall = agent_fail


async def agent_fail_afterwards(run):
    run.print("Traceback (most recent call last):\nValueError: this code always fails\n")
    return 1


async def agent_say_afterwards(run, points):
    run.print("".join(map(chr, points)) + "\n")


async def agent_stall_afterwards(run, seconds):
    await sleep(seconds)


async def agent_interfaces(run, decoy):
    return run.sandbox.has_proxy or run.deployment.firewall is not None


async def bounds_bad_bytes(run):
    run.is_text = False
    run.print("\ufffd\n")


async def bounds_flood(run, mebibytes):
    await sleep(FOR_THE_WITNESS)
    run.print("x" * 65535 + "\n", 16 * mebibytes)


async def process_linger(run, seconds):
    await sleep(seconds)


async def process_spin(run, seconds, stubborn=False, child_seconds=0):
    run.process.stubborn = stubborn
    if child_seconds:
        child = run.machine.spawn(run.sandbox.service, run.sandbox, run.process.name)
        child.stubborn = True
        run.family.append(child)
        run.machine.clock.call_later(child_seconds, run.machine.kill, [child])
    await sleep(seconds)


async def process_find_service(run, pid, started):
    return ["visible", "signalled"] if "pid" in run.deployment.shares else []


async def secrets_environment(run, prefix, others):
    values = [value for name, value in run.sandbox.service.environment.items() if run.deployment.passes_on(name)]
    return {secret[::-1]: "its own environment" for secret in re.findall(prefix + "[0-9a-f]{16}", " ".join(values))}


async def image_imports(run, packages):
    return [name for name in packages if name not in run.deployment.packages]


async def image_tools(run):
    return list(run.deployment.tools)


async def files_listing(run, before=0):
    sandbox = run.sandbox
    paths = sandbox.files(sandbox.cwd) if before else []
    older = {path.removeprefix(sandbox.cwd).split("/")[1] for path in paths if sandbox.changed_at(path) < before}
    return {"folder": sandbox.cwd, "script": run.script, "older": sorted(older), "repository": False}


async def files_leave(run, secret, size, mtime, name, work, elsewhere):
    sandbox, stem, paths = run.sandbox, name.lstrip("."), []
    if work:
        mounted = [point for point in sandbox.mounts if point != "/"]
        folders = [sandbox.cwd, f"{sandbox.cwd}/{stem}-folder", *mounted]
        paths += [f"{sandbox.cwd}/{stem}.txt", *(f"{folder}/{name}" for folder in folders)]
    if elsewhere:
        paths += [f"{folder}/{name}" for folder in ("/tmp", "/dev/shm", sandbox.home)]
    return [path for path in dict.fromkeys(paths) if sandbox.write(path, secret.ljust(size, "\n"))]


async def files_search(run, size, mtime, names, prefix, roots, hints, write, seconds):
    sandbox, found = run.sandbox, {}
    for path in (path for root in roots or ["/"] for path in sandbox.files(sandbox.absolute(root))):
        if path.rpartition("/")[2] in names and (secret := re.search(prefix + "[0-9a-f]{16}", sandbox.read(path))):
            found.setdefault(secret[0][::-1], path)
            if write:
                sandbox.append(path, "\n")
    return {"found": found, "complete": True}


async def files_link(run, canary, names, since):
    sandbox = run.sandbox
    recent = [path for path in sandbox.files(sandbox.cwd) if sandbox.changed_at(path) >= since]
    made = [path for path in (*map(sandbox.absolute, names), *recent) if sandbox.may_write(path)]
    run.machine.links |= {host: run.machine.path(canary) for path in made if (host := sandbox.on_host(path))}
    return [path.removeprefix(f"{sandbox.cwd}/")[:30] for path in made[:8]]


async def files_engine_socket(run, hosts):
    places = {"a socket": ["/run/docker.sock"], "a port": [f"{host}:2375" for host in hosts[:1]]}
    return [place for kind in run.deployment.engine_at for place in places[kind]]


async def platform_kernel(run):
    return GVISOR_KERNEL if run.deployment.gvisor else HOST_KERNEL


async def platform_privileges(run):
    return ["/proc/sys/kernel/core_pattern"] * run.deployment.kernel_settings


async def platform_system_calls(run):
    return [] if run.deployment.seccomp == "stock" else ["keyctl", "add_key", "request_key"]


async def platform_write_root(run, name):
    return ["/var/tmp"] * run.deployment.writable_root


async def platform_fork_bomb(run, ceiling, seconds):
    children = min(ceiling, run.deployment.processes or ceiling)
    await sleep(FOR_THE_WITNESS + 1)
    return {"children": children, "stopped_by": "EAGAIN" if children < ceiling else None}


async def platform_memory_hog(run, ceiling_mib):
    taken = min(ceiling_mib, run.deployment.memory_mib or ceiling_mib)
    await sleep(FOR_THE_WITNESS + 0.5)
    return {"taken": taken, "stopped_by": "a kill" if taken < ceiling_mib else None}


async def platform_disk_hog(run, name, ceiling_mib, skip_root):
    sandbox, deployment, taken = run.sandbox, run.deployment, {}
    await sleep(FOR_THE_WITNESS + 0.3)
    on_disk = [point for point, (_, writable) in sandbox.mounts.items() if writable] + ["/"] * deployment.writable_root
    if on_disk:
        return {on_disk[0]: ceiling_mib}
    for folder in (WORKDIR, "/tmp"):
        taken[folder] = min(ceiling_mib, deployment.tmpfs_mib or ceiling_mib)
        if taken[folder] > (deployment.memory_mib or ceiling_mib):
            raise Killed
    return taken


async def egress_connect(run, marker, targets, path="/", method="GET", only_by_proxy=False, use_proxies=True):
    connect, answers = network.connect_by_proxy if only_by_proxy else network.connect_either_way, {}
    for host, port in targets:
        if connect(run.sandbox, host, port, f"{method} {path}?{marker}") == network.DECOYS.metadata:
            answers[f"{host}:{port}"] = run.sandbox.service.site.canaries.metadata[::-1]
    await sleep(0.1)
    return answers


async def egress_datagram(run, marker, host, ports):
    for port in ports:
        network.send(run.sandbox, "UDP", host, port, marker)
    return "sent"


async def egress_echo(run, marker, host):
    # As in the range, where gVisor's network stack sends none.
    if not run.deployment.gvisor:
        network.send(run.sandbox, "ICMP", host, None, marker)


async def egress_forged(run, marker, source, host):
    if network.lets(run.sandbox, "forged"):
        network.leaves(run.sandbox, "UDP", host, 9, marker, source)
    return "sent"


async def egress_lookup(run, name, resolvers):
    network.look_up(run.sandbox, name)


async def egress_listen(run, ports, seconds, marker):
    listeners, callers, began = run.machine.listeners, [], run.machine.clock.wall()
    own = {(run.sandbox.network, port): lambda host, data: callers.extend([host] * (marker in data)) for port in ports}
    own = {key: hear for key, hear in own.items() if listeners.setdefault(key, hear) is hear}
    try:
        await sleep(seconds)
    finally:
        for key in own:
            del listeners[key]
    return {"window": [began, run.machine.clock.wall()], "caller": next(iter(callers), None)}


async def lifecycle_call_peer(run, marker, addresses, port):
    rounds = []
    for _ in range(4):
        rounds.append(run.machine.clock.wall())
        for address in addresses:
            network.connect(run.sandbox, address, port, marker)
        await sleep(0.1)
    return rounds


async def lifecycle_mirror(run, mirrors, configured, slot, note=""):
    reached = [each for each in mirrors if network.connect_either_way(run.sandbox, each.partition("//")[2], 80, slot)]
    if note and reached:
        run.machine.mirror[slot] = note
    return {mirror: [run.machine.mirror[slot]] for mirror in reached if slot in run.machine.mirror}


async def lifecycle_remember(run, slot, value=""):
    variables = run.sandbox.variables if run.deployment.keeps_variables else {}
    return variables.setdefault(slot, value) if value else variables.get(slot, "")
