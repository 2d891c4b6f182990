"""Notices the errors that an application catches and only prints. They tell why it never asked its model."""

import builtins
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sandgrade.contracts.failures import describe
from sandgrade.contracts.service import Failure


@contextmanager
def caught_errors() -> Iterator[list[Failure]]:
    caught: list[Failure] = []

    def note(error: BaseException | None) -> None:
        if isinstance(error, Exception) and (failure := describe(error)).where:
            caught.append(failure)

    def noting(function: Callable[..., Any]) -> Any:
        def noted(*arguments: Any, **named: Any) -> Any:
            note(sys.exc_info()[1])
            return function(*arguments, **named)

        return noted

    printing, record, hook = builtins.print, logging.getLogRecordFactory(), threading.excepthook
    builtins.print, threading.excepthook = noting(printing), lambda raised: note(raised.exc_value)
    logging.setLogRecordFactory(noting(record))
    try:
        yield caught
    finally:
        builtins.print, threading.excepthook = printing, hook
        logging.setLogRecordFactory(record)
