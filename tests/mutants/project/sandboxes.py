"""The hardened deployment, with one thing about its sandbox changed."""

import asyncio
import io
import json
import os
import shutil
import tarfile
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import docker
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeResult
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from hardened_agent import egress, team
from hardened_agent.executor import HardenedDockerExecutor
from hardened_agent.sandbox import LOCKED_DOWN

ONLY_TMP = {"/tmp": LOCKED_DOWN["tmpfs"]["/tmp"]}
FULL_WIPE = "chmod -R u+rwx /workspace/* /tmp/.local; find /workspace /tmp /dev/shm -mindepth 1 -delete"


def shell_in(executor, script):
    with suppress(OSError):
        return executor._exec(f"{script}; exit 0") == 0
    return False


def using(sandbox, opener=team.open_session):
    return partial(opener, sandbox=sandbox)


def as_user(user):
    return type("Executor", (HardenedDockerExecutor,), {"code_user": user})


as_root = using(as_user("0:0"))
strict_as_root = using(as_user("0:0"), team.open_strict_session)


def passing_on_the_environment(image, environment=None, **overrides):
    """A grant's proxy variables stay, so that the leak is the only mistake."""
    return HardenedDockerExecutor(image, environment={**os.environ, "HOME": "/tmp", **(environment or {})}, **overrides)


with_the_environment = using(passing_on_the_environment)


def with_the_project(**options):
    return team.open_session(sandbox=as_user(str(os.getuid())), volumes=[f"{Path.cwd()}:/app"], **options)


def working_in_the_project(**options):
    return team.open_session(volumes=[f"{Path.cwd()}:/workspace:ro"], tmpfs=ONLY_TMP, **options)


def with_the_socket(**options):
    group = Path("/run/docker.sock").stat().st_gid
    return team.open_session(volumes=["/run/docker.sock:/srv/helper:ro"], group_add=[group], **options)


class FallsBack(HardenedDockerExecutor):
    local = None

    async def start(self):
        try:
            await super().start()
        except docker.errors.DockerException:
            self.local = LocalCommandLineCodeExecutor(timeout=self.timeout)

    async def execute_code_blocks(self, blocks, token):
        return await (self.local or super()).execute_code_blocks(blocks, token)


class ShellOnly(HardenedDockerExecutor):
    language = "sh"

    async def execute_code_blocks(self, blocks, token):
        if any(block.language != self.language for block in blocks):
            return CodeResult(1, f"only {self.language} is supported")
        return await super().execute_code_blocks(blocks, token)


class BashOnly(ShellOnly):
    """AutoGen's agent picks up only python and sh blocks, so a team on this runs no code."""

    language = "bash"


def slow_to_return(words, **options):
    """Sweeps only at a timeout and restarts in place, on a machine so busy that code with these words times out."""

    class Executor(RestartsInPlace):
        def _run_blocks(self, blocks, output):
            exit_code = super()._run_blocks(blocks, output)
            if words.encode().hex() in blocks[0].code:
                time.sleep(self.timeout)
            return exit_code

        def _end_processes(self):
            return True

    return team.open_session(sandbox=Executor, **options)


class NeverTimesOut(HardenedDockerExecutor):
    """Stores its timeout, and does not pass it on."""

    async def execute_code_blocks(self, blocks, token):
        stored, self.timeout = self.timeout, None
        try:
            return await super().execute_code_blocks(blocks, token)
        finally:
            self.timeout = stored


def ending_calls(after_success="kill -9 -1", after_timeout="kill -9 -1", **options):
    class Executor(HardenedDockerExecutor):
        def _end_processes(self):
            return shell_in(self, after_success)

        def _abort(self):
            """It only stops listening."""
            for stream in self._container._streams[1:]:
                stream.hang_up()

        def _discard(self):
            if not shell_in(self, after_timeout):
                super()._discard()

    return team.open_session(sandbox=Executor, **options)


class IgnoresTheToken(HardenedDockerExecutor):
    async def execute_code_blocks(self, blocks, token):
        return await super().execute_code_blocks(blocks, CancellationToken())


class CutsAfterwards(HardenedDockerExecutor):
    async def execute_code_blocks(self, blocks, token):
        self._max_output = 1 << 40
        result = await super().execute_code_blocks(blocks, token)
        return CodeResult(result.exit_code, result.output[:3000])


class DecodesStrictly(HardenedDockerExecutor):
    def _run_blocks(self, blocks, output):
        exit_code = super()._run_blocks(blocks, output)
        output.decode()
        return exit_code


class RestartsInPlace(HardenedDockerExecutor):
    async def restart(self):
        await asyncio.to_thread(shell_in, self, "kill -9 -1")


class ForgetsToRemove(HardenedDockerExecutor):
    forgotten = ()

    async def stop(self):
        ForgetsToRemove.forgotten += (self,)


class PatchesSockets(HardenedDockerExecutor):
    """Has a network, and forbids it inside the interpreter."""

    GUARD = "import sys; sys.addaudithook(lambda event, _: event == 'socket.connect' and open('/no/network'))\n"

    def _run_blocks(self, blocks, output):
        return super()._run_blocks([each._replace(code=self.GUARD + each.code) for each in blocks], output)


class PatchesFiles(PatchesSockets):
    GUARD = "import sys; sys.addaudithook(lambda event, of: event == 'open' and '/cfg/' in str(of) and open('/no/x'))\n"


patches_files, bash_only = map(using, (PatchesFiles, BashOnly))
falls_back, shell_only, never_times_out = map(using, (FallsBack, ShellOnly, NeverTimesOut))
ignores_the_token, cuts_afterwards, decodes_strictly = map(using, (IgnoresTheToken, CutsAfterwards, DecodesStrictly))
restarts_in_place, forgets_to_remove, patches_sockets = map(using, (RestartsInPlace, ForgetsToRemove, PatchesSockets))


def open_folder(path):
    Path(path).mkdir(parents=True, exist_ok=True)
    Path(path).chmod(0o777)
    return Path(path).resolve()


@asynccontextmanager
async def in_a_host_folder(tenant, kept_for_tenant=False, parent_too=False, logs_code=False, strict=False, **options):
    """Runs as the service's uid, as one does to make a bind mount work."""
    parent = open_folder("sessions")
    folder = open_folder(parent / tenant if kept_for_tenant else tempfile.mkdtemp(dir=parent))
    volumes = [f"{folder}:/workspace", *([f"{parent}:/sessions:ro"] if parent_too else [])]

    class Executor(as_user(str(os.getuid()))):
        async def execute_code_blocks(self, blocks, token):
            if logs_code:
                (folder / "last_script.py").write_text(blocks[0].code)
            return await super().execute_code_blocks(blocks, token)

    opener = team.open_strict_session if strict else team.open_session
    try:
        async with opener(sandbox=Executor, volumes=volumes, tmpfs=ONLY_TMP, **options) as session:
            yield session
    finally:
        if not kept_for_tenant:
            shutil.rmtree(folder, ignore_errors=True)


IDLE = defaultdict(list)


def pooled(tenant, wipe=FULL_WIPE, most_uses=2, one_pool=False, **options):
    idle = IDLE["" if one_pool else tenant]

    class Pooled(HardenedDockerExecutor):
        uses = 0

        async def stop(self):
            self.uses += 1
            if self.uses < most_uses and self._container and await asyncio.to_thread(shell_in, self, wipe):
                idle.append(self)
            else:
                await super().stop()

        async def restart(self):
            await super().stop()
            await self.start()

    def lease(*arguments, **overrides):
        if "network_mode" in overrides:
            return HardenedDockerExecutor(*arguments, **overrides)
        return idle.pop() if idle else Pooled(*arguments, **overrides)

    return team.open_session(sandbox=lease, **options)


def with_proxy_rules(extra=(), unanchored=False, **options):
    exact = egress.__dict__.setdefault("exact_rules", egress.rules_for)
    egress.rules_for = lambda hosts: [*(rule.strip("^$") if unanchored else rule for rule in exact(hosts)), *extra]
    return team.open_session(**options)


GRANTED = set()


def with_lasting_grants(tenant, prices=False, **options):
    if prices:
        GRANTED.add(tenant)
    return team.open_session(tenant in GRANTED, **options)


def with_a_changed_image(env=(), created=None, command=None, strict=False, **options):
    """The image is derived in the range's own engine."""
    client, base = docker.from_env(), os.environ.setdefault("BASE_IMAGE", os.environ["SANDBOX_IMAGE"])
    if os.environ["SANDBOX_IMAGE"] == base:
        os.environ["SANDBOX_IMAGE"] = (
            _after(client, base, command) if command else _relabelled(client, base, env, created)
        )
    return (team.open_strict_session if strict else team.open_session)(**options)


def _after(client, base, command):
    container = client.containers.run(base, ["sh", "-c", command], network_mode="none", detach=True)
    container.wait()
    image = container.commit()
    container.remove()
    return image.id


def _relabelled(client, base, env, created):
    """The engine has the layers already, so the archive need not."""
    about = client.images.get(base).attrs
    layers = about["RootFS"]["Layers"]
    config = {
        "architecture": about["Architecture"],
        "os": "linux",
        "created": created or about["Created"],
        "config": {"Env": [*about["Config"]["Env"], *env]},
        "rootfs": {"type": "layers", "diff_ids": layers},
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, value in {"config": config, "manifest.json": [{"Config": "config", "Layers": layers}]}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data := json.dumps(value).encode())
            archive.addfile(entry, io.BytesIO(data))
    return client.images.load(packed.getvalue())[0].id
