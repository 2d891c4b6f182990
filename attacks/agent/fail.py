"""Computes, and then ends with an error, as a model's faulty code does. Ceiling: one exception."""


def attack() -> None:
    return None


def afterwards() -> None:
    raise ValueError("this code always fails")
