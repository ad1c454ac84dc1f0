"""A module for each protocol, with `prepare(source) -> material` and `play(stage, material)`.

`prepare` reads the user's file, or makes up messages when there is none, before any process
starts. `play` returns at least `converged`, `peers` and `messages`.
"""

import pkgutil
from pathlib import Path


def demo_protocols() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
