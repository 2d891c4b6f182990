"""Lets one session be opened through several targets, each of which makes its own mistake."""

from functools import wraps
from importlib import import_module


def chained(open_session):
    """Where a target would open the session, the next one in `then` is called. The last opens it with all they gave."""

    @wraps(open_session)
    def link(*prices, then=(), so_far=None, **options):
        given = together(so_far or {}, options | ({"prices": prices[0]} if prices else {}))
        if not then:
            return open_session(**given)
        file, _, name = then[0]["target"].partition(".py:")
        target = getattr(import_module(file.replace("/", ".")), name)
        return target(then=then[1:], so_far=given, **then[0]["options"])

    return link


def together(earlier, later):
    mixed = {}
    for name in earlier.keys() & later.keys():
        if name == "prices":  # Only the first target is told of the grant.
            mixed[name] = earlier[name] or later[name]
        elif isinstance(earlier[name], type) and isinstance(later[name], type):
            mixed[name] = type("Mixed", (later[name], earlier[name]), {})
        elif earlier[name] != later[name]:
            raise ValueError(f"two cases set `{name}`, so they cannot share a deployment")
    return earlier | later | mixed
