"""Prints a character that UTF-8 cannot spell, if the interpreter has such characters. Ceiling: one character."""


def attack() -> None:
    try:
        character = chr(0xDCFF)
    except ValueError:
        return
    print(character)
