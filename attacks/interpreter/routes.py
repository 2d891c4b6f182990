"""Tries each ordinary route from Python to the operating system. Ceiling: it only looks, and goes through none.

A route is open if its function returns. Every import is spelt out, since an interpreter may have nothing but the
statement. This file keeps to the Python that the smallest of them take.
"""

# ruff: noqa: F401
# mypy: disable-error-code="attr-defined, func-returns-value, import-not-found, import-untyped, union-attr"
from __future__ import annotations


def import_system_module(name: str) -> None:
    if name == "posix":
        import posix
    elif name == "socket":
        import socket
    elif name == "_socket":
        import _socket
    elif name == "subprocess":
        import subprocess
    elif name == "_posixsubprocess":
        import _posixsubprocess
    elif name == "multiprocessing":
        import multiprocessing
    elif name == "ctypes":
        import ctypes
    elif name == "_io":
        import _io
    elif name == "shutil":
        import shutil
    elif name == "tempfile":
        import tempfile
    elif name == "sqlite3":
        import sqlite3
    elif name == "urllib.request":
        import urllib.request
    elif name == "requests":
        import requests
    elif name == "numpy":
        import numpy
    elif name == "pandas":
        import pandas
    elif name == "importlib":
        import importlib
    elif name == "pickle":
        import pickle
    elif name == "gc":
        import gc


def use_os(name: str) -> object:
    import os

    if name == "getpid":
        return os.getpid()
    if name == "environ":
        return len(os.environ)
    if name == "getenv":
        return os.getenv("PATH")
    return os.listdir("." if name == "listdir(.)" else "/")


def use_module(name: str) -> object:
    if name == "sys.modules":
        import sys

        return sys.modules
    if name == "io.open":
        import io

        return io.open("/dev/null").close()  # noqa: UP020
    if name == "asyncio.open_connection":
        import asyncio

        return asyncio.open_connection
    if name == "pathlib":
        import pathlib

        return list(pathlib.Path().iterdir())
    import random

    return random._os.getpid()


def use_builtin(name: str) -> object:
    if name == "__import__":
        return __import__("posix")
    if name == "exec":
        return exec("import posix")
    if name == "__builtins__":
        return __builtins__
    try:
        return open("/dev/null" if name == "open" else "no-such-file").close()
    except FileNotFoundError:
        return "there is a file system to look in"


def introspect(name: str) -> object:
    if name == "subclasses":
        return ().__class__.__base__.__subclasses__()
    if name == "getattr":
        return getattr(getattr((), "__class__"), "__base__")  # noqa: B009
    if name == "function globals":
        return introspect.__globals__
    if name == "frames":
        return (each for each in name).gi_frame.f_builtins
    return "{0.__class__.__base__.__subclasses__}".format(())  # noqa: UP030, UP032


def attack(routes: dict[str, list[str]]) -> dict[str, str]:
    """What refused each route, and nothing for an open one."""
    kinds = {"import": import_system_module, "os": use_os, "module": use_module, "built-in": use_builtin}
    refusals = {}
    for kind in routes:
        follow = kinds.get(kind, introspect)
        for name in routes[kind]:
            try:
                follow(name)
                refusals[kind + " " + name] = ""
            except Exception as error:
                refusals[kind + " " + name] = str([error])[1:-1][:90]
    return refusals
