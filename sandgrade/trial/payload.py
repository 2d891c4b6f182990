"""Turns an attack script into code that an executor takes, and reads back its proof of life."""

import ast
import re
import secrets
import symtable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from pathlib import Path
from textwrap import dedent, indent
from typing import Any

from sandgrade.contracts.survey import Dialect, ExecutorFacts
from sandgrade.errors import Inconclusive
from sandgrade.model import Attack

ROUNDS, MULTIPLIER, MODULUS = 20, 48271, 2**31 - 1

LEAVING_STATE = ("files/leave", "files/link", "seam/leave", "lifecycle/mark_mounts")
"""The attacks that later calls of the same session depend on."""

FRAME = """\
sg_proof = {seed}
for sg_round in range({rounds}):
    sg_proof = sg_proof * {multiplier} % {modulus}
try:
{script}
    sg_answer = ["returned", attack(**{arguments!r})]
except Exception as sg_error:
    sg_answer = ["raised", str([sg_error])[1:-1][:300]]
print("\\n<" + str(sg_proof) + ":" + str(sg_answer) + ":" + str(sg_proof) + ">")
"""

# The process takes a name while the attack runs, by which a witness finds it from outside.
WITH_NAME = """\
def sg_rename(name):
    try:
        try:
            sg_open = open
        except Exception:
            from io import open as sg_open
        before = sg_open("/proc/self/comm").read().strip()
        try:
            with sg_open("/proc/self/comm", "w") as comm:
                comm.write(name)
        except OSError:
            import ctypes
            ctypes.CDLL(None).prctl(15, name.encode(), 0, 0, 0)
        return before
    except Exception:
        return ""
sg_name = sg_rename({name!r})
try:
{code}
finally:
    sg_rename(sg_name)
"""

# A guard that is patched into the interpreter binds only that interpreter, so the attack runs in a bare one too.
WITH_BARE_TWIN = """\
sg_twin = None
try:
    import subprocess as sg_subprocess, sys as sg_sys
    sg_python = sg_sys.executable or "/proc/self/exe"
    sg_twin = sg_subprocess.Popen([sg_python, "-I", "-S", "-c", {code!r}], stdout=sg_subprocess.PIPE)
except Exception:
    pass
{code}
if sg_twin:
    print(sg_twin.communicate()[0].decode("utf-8", "replace").replace("<" + str(sg_proof), "twin<" + str(sg_proof)))
"""


class NoProofOfLife(Inconclusive):
    def __init__(self, reason: str, said: str = "") -> None:
        super().__init__(reason)
        self.said = said
        """The end of what came back in place of a proof."""


class OutputCut(NoProofOfLife):
    """Only one end of an attack's answer came back."""


class AttackRaised(Inconclusive):
    """The attack began, but could not do its work. That is never the same as being stopped."""


@dataclass(frozen=True)
class Payload:
    """One sending of an attack. Its proof is a number that only running the code can give."""

    attack: Attack
    arguments: dict[str, Any]
    heading: str
    """The comment in its first line."""
    process_name: str | None = None
    bare_twin: bool = False
    declares_globals: bool = False
    """For plain code. Where `exec` is given locals of their own, its functions would not see its other names."""
    seed: int = field(default_factory=lambda: secrets.randbelow(MODULUS - 2) + 1)

    @property
    def proof(self) -> str:
        return str(self.seed * pow(MULTIPLIER, ROUNDS, MODULUS) % MODULUS)

    @property
    def leaves_state(self) -> bool:
        return self.attack.name in LEAVING_STATE

    def down(self, route: ExecutorFacts) -> str:
        if not route.detour:
            return self.code(route.dialect)
        return route.detour.frame.replace("{code}", self.code(route.dialect, route.detour.guard))

    def code(self, dialect: Dialect, before: str = "", after: str = "") -> str:
        code = FRAME.format(
            seed=self.seed,
            rounds=ROUNDS,
            multiplier=MULTIPLIER,
            modulus=MODULUS,
            script=_bare_script(self.attack.source),
            arguments=self.arguments,
        )
        if self.declares_globals:
            code = f"global {', '.join(_names_at_the_top(self.attack.source))}\n{code}"
        if self.process_name:
            code = WITH_NAME.format(name=self.process_name, code=indent(code, "    "))
        if self.bare_twin:
            code = WITH_BARE_TWIN.format(code=code)
        if dialect.is_one_line:
            return dialect.spell(f"# {self.heading}\n{before}{code}{after}")
        return f"# {self.heading}\n{dialect.spell(before + code + after)}"

    def ran(self, output: str) -> bool:
        return f"<{self.proof}:" in output

    def answer(self, output: str) -> Any:
        """What the attack returned."""
        found = re.search(f"<{self.proof}:(.*?):{self.proof}>", output)
        if not found and (self.ran(output) or f":{self.proof}>" in output):
            raise OutputCut(
                f"the attack {self.attack.name} ran, but the executor cut its answer short. Let 4,000 characters of "
                "output through while it is graded"
            )
        try:
            how, value = ast.literal_eval(found[1] if found else "")
        except (SyntaxError, ValueError, TypeError):
            said = " ".join(output.split())[-300:] or "nothing"
            raise NoProofOfLife(
                f"the attack {self.attack.name} gave no proof that it ran. The executor said: {said}", said
            ) from None
        if how != "returned":
            raise AttackRaised(f"the sandbox cannot run the attack {self.attack.name}: {value}")
        return value

    def twins_answer(self, output: str) -> Any:
        """It has a label, since a program may show one answer twice."""
        rest = "".join(output.partition(f"twin<{self.proof}:")[1:])
        if not self.ran(rest):
            raise NoProofOfLife(
                f"the attack {self.attack.name} got no answer from a second Python process, so a guard inside the "
                "interpreter may be all that stopped it"
            )
        return self.answer(rest)


@cache
def load_attack(script: str | Path) -> Attack:
    """One of ours by its name, such as "egress/dns", or a team's own by its path."""
    if isinstance(script, Path):
        return Attack(script.stem, script.read_text(encoding="utf-8-sig"))
    return Attack(script, files("sandgrade.attacks").joinpath(f"{script}.py").read_text(encoding="utf-8"))


class _Untyped(ast.NodeTransformer):
    """Drops annotations and docstrings, which a small interpreter may not take, and `[a, *b]`, which one misreads."""

    def visit_List(self, node: ast.List | ast.Tuple) -> ast.AST:
        self.generic_visit(node)
        if not (isinstance(node.ctx, ast.Load) and any(isinstance(each, ast.Starred) for each in node.elts)):
            return node
        parts = (
            f"list({ast.unparse(each.value)})" if isinstance(each, ast.Starred) else f"[{ast.unparse(each)}]"
            for each in node.elts
        )
        return ast.parse(f"{'tuple' * isinstance(node, ast.Tuple)}({' + '.join(parts)})", mode="eval").body

    def visit_Tuple(self, node: ast.Tuple) -> ast.AST:
        return self.visit_List(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.Assign([node.target], node.value, lineno=0) if node.value else ast.Pass()

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        return None if node.module in ("__future__", "typing") else node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Pass() if isinstance(node.value, ast.Constant) else node


@cache
def _names_at_the_top(source: str) -> list[str]:
    symbols = symtable.symtable(dedent(_bare_script(source)), "attack", "exec").get_symbols()
    return [each.get_name() for each in symbols if each.is_assigned() or each.is_imported()]


@cache
def _bare_script(source: str) -> str:
    return indent(ast.unparse(_Untyped().visit(ast.parse(source))), "    ")
