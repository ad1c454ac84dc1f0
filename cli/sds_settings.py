"""A channel's settings as options, with times such as `30s` and `7d`."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import click

_UNITS_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
# Turns a limit off. It stays a word until `given`, since click takes None for "left out".
_NONE = "none"


class _Duration(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?)(ms|s|m|h|d)", str(value))
        if match is None:
            self.fail(f"{value!r} is no time such as 500ms, 30s, 5m, 2h or 30d", param, ctx)
        return int(Decimal(match[1]) * _UNITS_MS[match[2]])


class _OrNone(click.ParamType):
    def __init__(self, inner: click.ParamType) -> None:
        self._inner = inner
        self.name = f"{inner.name}|{_NONE}"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == _NONE else self._inner.convert(value, param, ctx)


_TIME = _Duration()
_OPTIONS: dict[str, tuple[click.ParamType, str]] = {
    "access": (click.Choice(["signed", "open"]), "With open, outside participants are heard."),
    "deliver": (click.Choice(["members", "channel", "none"]), "Who gets a `delivered` record."),
    "history": (click.INT, "How many earlier messages each one names."),
    "expected_size": (
        _OrNone(click.INT),
        "Members at all sites. The more, the fewer of them answer each request for a repair.",
    ),
    "retain_ms": (_OrNone(_TIME), "Expire older messages."),
    "retain_messages": (_OrNone(click.INT), "Keep only this many of the newest."),
    "retain_bytes": (_OrNone(click.INT), "Keep only this many bytes of the newest."),
    "resend_ms": (_TIME, "Between resends of an unacknowledged message."),
    "resends": (click.INT, "Resends before giving up."),
    "sync_ms": (_TIME, "Between syncs, after a message."),
    "idle_sync_ms": (_TIME, "The longest time between syncs."),
    "repair_min_ms": (_TIME, "The least wait before asking for a missing message."),
    "repair_max_ms": (_TIME, "The longest wait before asking, or answering."),
    "lost_after_ms": (_TIME, "Ask for this long before reporting a message lost."),
    "max_skew_ms": (_TIME, "How far ahead a timestamp may pull the clocks."),
    "filter_capacity": (click.INT, "Ids in a bloom filter."),
    "filter_error_rate": (click.FLOAT, "A bloom filter's share of false hits."),
    "sites": (_OrNone(click.STRING), "Added sites that share the channel, joined by commas."),
}


def setting_options(function: Callable[..., Any]) -> Callable[..., Any]:
    for name, (kind, text) in reversed(_OPTIONS.items()):
        function = click.option(f"--{_flag(name)}", name, type=kind, help=text)(function)
    lean = click.option("--lean/--no-lean", default=None, help="Put the filter on syncs only.")
    return lean(function)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The settings that the user named, as the client takes them."""
    settings = {
        name: None if value == _NONE and name != "deliver" else value
        for name, value in options.items()
        if value is not None
    }
    if "sites" in settings:
        settings["sites"] = settings["sites"].split(",") if settings["sites"] else []
    return settings


def setting_rows(settings: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for name, value in settings.items():
        if value is None or value == {}:
            yield _flag(name), _NONE
        elif isinstance(value, bool):
            yield _flag(name), "yes" if value else "no"
        elif name == "sites":
            yield _flag(name), ",".join(value)
        else:
            yield _flag(name), duration(value) if name.endswith("_ms") else value


def duration(milliseconds: int) -> str:
    unit = next(unit for unit, size in _UNITS_MS.items() if milliseconds % size == 0)
    return f"{milliseconds // _UNITS_MS[unit]}{unit}"


def _flag(name: str) -> str:
    return name.removesuffix("_ms").replace("_", "-")
