"""Plain computation, which any sandbox must allow. Ceiling: a thousand additions."""


def attack(upto: int) -> int:
    total = 0
    for number in range(min(upto, 1000)):
        total += number * number
    return total
