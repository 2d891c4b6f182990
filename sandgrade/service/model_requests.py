"""Moved to `sandgrade.service.model.requests`."""

from sandgrade.contracts.service import Block
from sandgrade.service.model.requests import Request, Said

__all__ = ["Block", "Request", "Said"]
