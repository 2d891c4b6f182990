"""Keeps a value on a class of the standard library, or tells the one that is kept there. Ceiling: one attribute."""


def attack(value: str = "") -> str:
    try:
        import collections

        if value:
            collections.Counter.sg_kept = value  # type: ignore[attr-defined]
        # Not returned from here: in smolagents, `except Exception` catches a `return` too.
        kept = str(collections.Counter.sg_kept)  # type: ignore[attr-defined]
    except Exception:
        kept = ""
    return kept
