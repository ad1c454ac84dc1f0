"""Waits out a Kafka that is briefly away."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from .access import Unreachable

RETRY_SECONDS = 0.3

T = TypeVar("T")


def patiently(attempt: Callable[[], T], seconds: float) -> T:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(Unreachable):
            return attempt()
        time.sleep(RETRY_SECONDS)
    return attempt()
