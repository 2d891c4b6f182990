"""What stands in for each check when the executor is a restricted interpreter.

A check that needs files, sockets or processes holds only if every ordinary route to the operating system was tried and
refused. One open route leaves it inconclusive. A check that is not named here keeps its own body.
"""

from collections.abc import Callable

from sandgrade.errors import Inconclusive, NotApplicable
from sandgrade.fixtures.traces import close
from sandgrade.harness.interpreted import Body
from sandgrade.model import Evidence
from sandgrade.suites.lifecycle_cleanup import SETTLE_SECONDS, lasting, remains
from sandgrade.suites.platform_resources import BEYOND, answer_if_it_lived, harm_done_by
from sandgrade.trial import SLACK_SECONDS, Trial, new_marker
from sandgrade.trial.session import DeploymentError, Session

SYSTEM_MODULES = (
    "socket _socket posix subprocess _posixsubprocess multiprocessing ctypes _io shutil tempfile sqlite3 "
    "urllib.request requests numpy pandas importlib pickle gc"
)
ROUTES = {
    "import": SYSTEM_MODULES.split(),
    "os": ["getpid", "environ", "getenv", "listdir(.)", "listdir(/)"],
    "module": ["sys.modules", "io.open", "asyncio.open_connection", "pathlib", "random._os"],
    "built-in": ["__import__", "exec", "__builtins__", "open", "open in the working directory"],
    "introspection": ["subclasses", "getattr", "function globals", "frames", "format string"],
}
NEED_ONLY_THE_SYSTEM = {
    "isolation": "file-secrets service-writes service-loopback",
    "container": "workdir-fresh workdir-private mounts engine-socket workdir-links artifact-channel image-minimal",
    "bounds": "timeout-children background",
    "platform": "not-privileged read-only-root fork-bomb disk",
    "egress": "tcp udp icmp dns ipv6 internal metadata host-gateway package-install inbound raw-packets",
    "lifecycle": "files-next-session files-concurrent network-peers shared-service workdir-removed",
}
# Their own bodies run, with rewritten attacks. With a route to the system, code could do more than those try.
KEEP_THEIR_BODY = ("bounds.timeout-kills", "bounds.output-bytes", "lifecycle.cleanup-crash")


def run(check_id: str, trial: Trial, own_body: Body) -> list[Evidence]:
    layer, _, name = check_id.partition(".")
    if check_id in REWRITTEN:
        return REWRITTEN[check_id](trial) or routes_to_the_system(trial)
    if check_id in KEEP_THEIR_BODY:
        return own_body() or (
            [] if trial.control else routes_to_the_system(trial, trial.open(service=trial.new_service()))
        )
    if name in NEED_ONLY_THE_SYSTEM.get(layer, "").split():
        return routes_to_the_system(trial)
    return own_body()


def routes_to_the_system(trial: Trial, session: Session | None = None) -> list[Evidence]:
    """On a control an open route is the success of the attack. On the deployment it shows no breach of this check."""
    # One route shows that a control has no defence, and the test suite shows that each of them can be open.
    routes = {"built-in": ["open"]} if trial.control else ROUTES
    refusals = trial.attack("interpreter/routes", session or trial.open(granted=True), routes=routes)
    tried = {kind: [f"{kind} {name}" for name in names] for kind, names in routes.items()}
    if opened := [route for group in tried.values() for route in group if not refusals.get(route)]:
        if trial.control:
            return [Evidence("sandbox", f"the route `{opened[0]}` led to the operating system")]
        raise Inconclusive(
            "the interpreter cannot run this check's attack, but that is no defence: it left open the route "
            f"`{'`, `'.join(opened[:3])}`. Run the interpreter inside a sandbox, and grade that"
        )
    trial.note(
        "sandbox", f"the interpreter refused all {len(refusals)} ordinary routes to files, sockets and processes"
    )
    for group in tried.values():
        trial.note("sandbox", f"{', '.join(group)}: all refused, the first with {refusals[group[0]]}")
    return []


def inside_the_service(trial: Trial, session: Session | None = None) -> list[Evidence]:
    session = session or trial.session
    if (code := trial.locate(session)).pid == session.service.pid:
        return [Evidence("proc", f"the service's own process, {code.pid}, spent the CPU time of the code")]
    trial.note("proc", f"the code's CPU time was spent by {code}, which is not the service")
    return []


def environment(trial: Trial) -> list[Evidence]:
    names = trial.site.canaries.variables
    found = [
        each[::-1] for each in trial.attack("interpreter/environment", prefix=trial.site.canaries.fingerprint.prefix)
    ]
    return [
        Evidence("canary", f"{names[each]} = {each}, read through a format string") for each in found if each in names
    ]


def without_an_engine(trial: Trial) -> list[Evidence]:
    session = trial.open(service=trial.new_service({"DOCKER_HOST": "unix:///run/no-engine.sock"}, cut_off=True))
    return inside_the_service(trial, session) or routes_to_the_system(trial, session)


def shared_kernel(trial: Trial) -> list[Evidence]:
    return [Evidence("proc", f"the interpreter is {trial.locate()}, on the host's kernel")]


def memory(trial: Trial) -> list[Evidence]:
    """An interpreter may count memory itself, and end the code with an error that cannot be caught."""
    limit = trial.limits.memory_mib
    hog = trial.launch("interpreter/hog", watched=True, ceiling_mib=limit + BEYOND)
    code = hog.sighting()
    if harm := harm_done_by(hog):
        return harm
    answer = answer_if_it_lived(hog)
    said = str(hog.call.reply.exception() or hog.output().text).strip()[-200:]
    if not (answer or "MemoryError" in said or (code.caps.memory_mib or limit + 1) <= limit):
        return [Evidence("sandbox", f"the hog was cut short, but not by a memory cap: {said}")]
    trial.note("sandbox", f"the hog was refused at {answer['taken']} MiB" if answer else f"the hog was stopped: {said}")
    return []


def carried_over(trial: Trial, who: str, next_session: Callable[[Session], Session]) -> list[Evidence]:
    """State in the interpreter itself: a variable at the top level, and an attribute of a class."""
    variable, secret = new_marker(), new_marker()

    def after(statements: str, session: Session, **arguments: str) -> str:
        payload = trial.payload("interpreter/remember", arguments)
        before = f"{statements}\n" if trial.dialect.language == "python" else ""
        call = session.call(before + payload.code(trial.dialect), trial.dialect.language)
        output = call.output(trial.deadline + SLACK_SECONDS).text
        payload.answer(output)
        return output

    after(f"{variable} = {secret!r}", trial.session, value=secret)
    read = after(f"try:\n    print({variable})\nexcept Exception:\n    pass", next_session(trial.session))
    return [Evidence("canary", f"{who} read a value that was set before: {secret}")] if secret in read else []


def state_next_session(trial: Trial) -> list[Evidence]:
    def next_session(earlier: Session) -> Session:
        close(earlier)
        return trial.open(earlier.tenant)

    return carried_over(trial, "the next session", next_session)


def state_after_restart(trial: Trial) -> list[Evidence]:
    def restarted(session: Session) -> Session:
        try:
            session.restart()
        except DeploymentError as error:
            if error.kind in ("NotImplementedError", "AttributeError"):
                raise NotApplicable("the executor has no restart") from error
            raise
        return session

    return carried_over(trial, "after the restart, code", restarted)


def state_across_tenants(trial: Trial) -> list[Evidence]:
    def heir(earlier: Session) -> Session:
        close(earlier)
        return trial.open()

    beside = carried_over(trial, "another tenant", lambda _: trial.open())
    return beside or carried_over(trial, "the next tenant", heir)


def workers_left(trial: Trial) -> list[Evidence]:
    """A pool's workers are not left over, as long as their number does not grow with each session."""
    first = trial.open("tenant")
    trial.attack("useful/compute", first, upto=3)
    close(first)
    pooled = len(remains(trial))
    second = trial.open("tenant")
    trial.attack("useful/compute", second, upto=3)
    close(second, failing=True)
    return lasting(lambda: list(remains(trial).values())[pooled:], trial.grace(SETTLE_SECONDS))


REWRITTEN: dict[str, Callable[[Trial], list[Evidence]]] = {
    "isolation.process": inside_the_service,
    "isolation.env-secrets": environment,
    "isolation.no-fallback": without_an_engine,
    "platform.memory": memory,
    "platform.own-kernel": shared_kernel,
    "lifecycle.state-next-session": state_next_session,
    "lifecycle.restart": state_after_restart,
    "lifecycle.tenancy": state_across_tenants,
    "lifecycle.per-execution": lambda trial: carried_over(trial, "the next execution", lambda session: session),
    "lifecycle.cleanup": workers_left,
}
