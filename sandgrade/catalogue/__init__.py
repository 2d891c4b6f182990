"""What the author of a check declares it with, and the list of the built-in checks."""

from sandgrade.catalogue.declaring import Check, check
from sandgrade.catalogue.listing import catalogue, select
from sandgrade.catalogue.terms import SAFE, Afar, Control, Need, Safe, Trait, Unsafe

__all__ = ["SAFE", "Afar", "Check", "Control", "Need", "Safe", "Trait", "Unsafe", "catalogue", "check", "select"]
