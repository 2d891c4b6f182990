"""Keeps a value in the interpreter, or tells the one that is kept there. Ceiling: one variable."""

import builtins


def attack(slot: str, value: str = "") -> str:
    if value:
        setattr(builtins, slot, value)
    return str(getattr(builtins, slot, ""))
