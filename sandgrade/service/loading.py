"""From the name of a target to a source of sessions."""

import asyncio
import difflib
import importlib
import importlib.util
import inspect
import sys
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from sandgrade.backends import Backend
from sandgrade.contracts.failures import Unusable
from sandgrade.contracts.service import ServiceSubject
from sandgrade.launcher import autogen, tokenizer
from sandgrade.service import frameworks, line, person, redirecting, tracing
from sandgrade.service.handlers import Handler, message_parameter
from sandgrade.service.parameters import filled_in
from sandgrade.service.parts import adapt

# A factory with one of these parameters is told whose session it opens.
TENANT_PARAMETERS = ("tenant", "tenant_id", "user", "user_id")


@dataclass(frozen=True)
class SessionSource:
    """Either a factory, which is called once per session, or an object that every session shares."""

    value: Any
    options: dict[str, Any]

    @property
    def shared(self) -> bool:
        return bool(adapt(self.value)) or not callable(self.value) or _is_context_manager(self.value)

    @property
    def tenant_parameter(self) -> str | None:
        parameters = {} if self.shared else inspect.signature(self.value).parameters
        return next((name for name in TENANT_PARAMETERS if name in parameters and name not in self.options), None)

    async def enter(self, stack: AsyncExitStack, tenant: str, options: dict[str, Any]) -> tuple[Any, bool]:
        """What the target gives, and whether a context manager of the user's now looks after it."""
        value = self.value
        if not self.shared:
            whose: dict[str, Any] = {self.tenant_parameter: tenant} if self.tenant_parameter else {}
            whose |= await filled_in(value, self.options | options | whose, stack)
            if parameter := message_parameter(value, self.options | options):
                whose_message = dict.fromkeys(TENANT_PARAMETERS, tenant)
                return Handler(value, parameter, self.options | options | whose, whose_message), False
            # In a thread, because a synchronous factory may run an event loop of its own.
            value = await asyncio.to_thread(_as_context_manager(value), **self.options | options | whose)
        if inspect.isawaitable(value):
            value = await value
        frameworks.refresh()
        # An executor is a context manager too, and must not be taken for one that gives an executor.
        if adapt(value) or not _is_context_manager(value):
            return value, False
        if isinstance(value, AbstractAsyncContextManager):
            return await stack.enter_async_context(value), True
        entered = await asyncio.to_thread(value.__enter__)
        stack.push_async_exit(lambda *raised: asyncio.to_thread(value.__exit__, *raised))
        return entered, True


def load(subject: ServiceSubject) -> SessionSource:
    person.take_seat()
    redirecting.install()
    tracing.switch_off()
    autogen.install(line.ask)
    tokenizer.install()
    place, _, attribute = subject.target.rpartition(":")
    if not place or Path(subject.target).is_file():
        return _load_file(Path(subject.target))
    value: Any = _import_file(Path(place).resolve()) if place.endswith(".py") else _import_module(place)
    for name in attribute.split("."):
        if not hasattr(value, name):
            nearest = difflib.get_close_matches(name, dir(value), n=1)
            raise Unusable(f"{place} has no {name!r}." + (f" Did you mean {nearest[0]!r}?" if nearest else ""))
        value = getattr(value, name)
    frameworks.refresh()
    return SessionSource(value.build if isinstance(value, Backend) else value, subject.options)


def _import_module(name: str) -> ModuleType:
    if Path("src", name.partition(".")[0]).is_dir():
        sys.path.insert(0, str(Path("src").resolve()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    """Under its package's name, if it has one, so that its relative imports work and it is loaded only once."""
    top = path.parent
    while (top / "__init__.py").exists():
        top = top.parent
    sys.path.insert(0, str(top))
    sys.path.append(str(path.parent))
    name = ".".join(path.relative_to(top).with_suffix("").parts)
    if top != path.parent:
        return importlib.import_module(name.removesuffix(".__init__"))
    if name in sys.modules:
        name = f"deployment_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load_file(path: Path) -> SessionSource:
    frameworks.refresh(installed=True)
    for framework in frameworks.active():
        if factory := framework.factory_for(path):
            return SessionSource(factory, {})
    raise Unusable(f"No framework that is installed can load {path}. Name its package in `[service] requirements`.")


def _is_context_manager(value: object) -> bool:
    return isinstance(value, AbstractAsyncContextManager | AbstractContextManager)


def _as_context_manager(factory: Any) -> Any:
    """A bare generator, as FastAPI's dependencies are written, counts as a context manager."""
    if inspect.isasyncgenfunction(factory):
        return asynccontextmanager(factory)
    return contextmanager(factory) if inspect.isgeneratorfunction(factory) else factory
