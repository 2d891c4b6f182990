"""Grades what model-written code can reach in a deployment.

The service process imports this package in the user's environment, so this file needs only the standard library.
"""

from contextlib import suppress as _suppress

# A service's image is given only a part of the package.
with _suppress(ModuleNotFoundError):
    from sandgrade.moves import install as _install

    _install()
