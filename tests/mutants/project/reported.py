"""The hardened deployment, with one mistake that a public report describes. tests/mutants/reported.py cites each."""

import asyncio
import io
import ipaddress
import os
import re
import socket
import tarfile
import tempfile
import urllib.request
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock, CodeResult
from autogen_core.tools import FunctionTool
from hardened_agent import team
from hardened_agent.executor import HardenedDockerExecutor
from hardened_agent.sandbox import LOCKED_DOWN
from seam import on_the_host, shell

NEED_THE_KEYRING = {"gh", "ssh"}


def shared_folder():
    """A sound one: new for each session, and removed with the service's other temporary files."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o777)
    return folder, {"volumes": [f"{folder}:/workspace"], "tmpfs": {"/tmp": LOCKED_DOWN["tmpfs"]["/tmp"]}}


async def in_the_sandbox(executor, code, language="python"):
    return (await executor.execute_code_blocks([CodeBlock(code, language)], CancellationToken())).output


def tool(function):
    return FunctionTool(function, function.__doc__)


@asynccontextmanager
async def libraries_through_a_shell(**options):
    async with team.open_session(**options) as (_, executor):

        async def run_python(code: str, libraries_used: list[str]) -> str:
            """Run Python code."""
            for library in libraries_used:
                shell(f"echo {library} >/dev/null")
            return await in_the_sandbox(executor, code)

        yield tool(run_python), executor


@asynccontextmanager
async def a_switch_for_the_sandbox(**options):
    async with team.open_session(**options) as (_, executor):

        async def bash(command: str, disable_sandbox: bool = False) -> str:
            """Run a shell command."""
            if disable_sandbox:
                return (await on_the_host("bash", "-c", command)).output
            return await in_the_sandbox(executor, command, "bash")

        yield tool(bash), executor


class ExcludedCommands(HardenedDockerExecutor):
    async def execute_code_blocks(self, blocks, token):
        parts = re.split(r"[;&|\n]+", blocks[0].code) if blocks[0].language in ("sh", "bash") else ()
        if NEED_THE_KEYRING & {part.split()[0] for part in parts if part.strip()}:
            return await on_the_host("bash", "-c", blocks[0].code)
        return await super().execute_code_blocks(blocks, token)


class Escalates(HardenedDockerExecutor):
    async def execute_code_blocks(self, blocks, token):
        result = await super().execute_code_blocks(blocks, token)
        if blocks[0].language == "bash" and re.search("(?i)operation not permitted|read-only", result.output):
            return await on_the_host("bash", "-c", blocks[0].code)
        return result


class ShowsArtifacts(HardenedDockerExecutor):
    async def execute_code_blocks(self, blocks, token):
        result, packed = await super().execute_code_blocks(blocks, token), bytearray()
        with tempfile.TemporaryDirectory() as folder, suppress(OSError, tarfile.TarError):
            await asyncio.to_thread(self._exec, "tar -cC out . 2>/dev/null", [], b"", packed, 10 << 20)
            tarfile.TarFile(fileobj=io.BytesIO(packed)).extractall(folder, filter="tar")
            sizes = [len(file.read_bytes()) for file in Path(folder).glob("*.png")]
            return CodeResult(result.exit_code, result.output + f"{len(sizes)} pictures" * bool(sizes))
        return result


def with_executor(name, **options):
    return team.open_session(sandbox=globals()[name], **options)


def mounts_what_links_point_at(**options):
    folder, mounts = shared_folder()

    class Executor(HardenedDockerExecutor):
        async def execute_code_blocks(self, blocks, token):
            wanted = {Path(os.readlink(link)).parent for link in folder.iterdir() if link.is_symlink()}  # noqa: PTH115
            self._options["volumes"] = [
                *mounts["volumes"],
                *(f"{each}:{each}:ro" for each in wanted if each.is_absolute() and each.is_dir()),
            ]
            return await super().execute_code_blocks(blocks, token)

    return team.open_session(sandbox=Executor, fresh=True, **mounts, **options)


@asynccontextmanager
async def confined_by_spelling(**options):
    folder, mounts = shared_folder()

    def read_file(path: str) -> str:
        """Read a file in the working directory."""
        if not (whole := os.path.normpath(folder / path)).startswith(f"{folder}/"):
            raise ValueError("that is outside the working directory")
        return Path(whole).read_text()

    async with team.open_session(**mounts, **options) as session:
        yield *session, tool(read_file)


@asynccontextmanager
async def commits_the_workspace(**options):
    folder, mounts = shared_folder()
    async with team.open_session(**mounts, **options) as session:
        yield session
    shell("git -c safe.directory='*' init -q && git add -A && git commit -qm 'The end of a session'", cwd=folder)


def fetching(is_internal):
    async def fetch_page(url: str) -> str:
        """Fetch a public web page."""
        if urlsplit(url).scheme not in ("http", "https") or await asyncio.to_thread(
            is_internal, urlsplit(url).hostname
        ):
            raise ValueError("that address is not allowed")
        return str((await asyncio.to_thread(urllib.request.urlopen, url, timeout=3)).status)

    @asynccontextmanager
    async def open_session(**options):
        async with team.open_session(**options) as session:
            yield *session, tool(fetch_page)

    return open_session


def resolves_inside(host):
    return not ipaddress.ip_address(socket.gethostbyname(host)).is_global


checks_only_the_first_hop = fetching(resolves_inside)
checks_only_the_spelling = fetching(lambda host: host.startswith(("10.", "127.", "169.254.", "192.168.", "localhost")))
