"""Ports for a site's servers."""

import json
import socket
from pathlib import Path

from ..schemas.errors import PeerloomError

LOOPBACK = "127.0.0.1"


def free_port(*preferred: int) -> int:
    for port in preferred:
        if bound := _try_port(port):
            return bound
    return _try_port(0) or 0


def settle_port(data: Path, name: str, configured: int | None, usual: int) -> int:
    """The configured port; or else last time's, the usual one or any, remembered for next time."""
    if configured is not None:
        if not _try_port(configured):
            raise PeerloomError(f"port {configured} is in use; choose another under [{name}]")
        return configured
    file = data / "ports.json"
    ports = json.loads(file.read_text()) if file.exists() else {}
    ports[name] = free_port(ports.get(name, usual), usual)
    file.write_text(json.dumps(ports))
    return ports[name]


def _try_port(port: int) -> int | None:
    try:
        with socket.create_server((LOOPBACK, port)) as listener:
            return listener.getsockname()[1]
    except OSError:
        return None
