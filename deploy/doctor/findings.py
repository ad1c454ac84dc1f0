"""The outcome of one check."""

from typing import Literal

from msgspec import Struct


class Finding(Struct):
    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    remedy: str | None = None


def failed(name: str, error: Exception, usual_remedy: str) -> Finding:
    """Our errors end in their remedy, after a semicolon, where they know one."""
    cause, _, remedy = str(error).rpartition("; ")
    if not cause:
        return Finding(name, "failed", str(error), usual_remedy)
    return Finding(name, "failed", cause, remedy)
