"""Spark's Python daemon, whose workers also report how many signatures they have verified.

The count cannot travel with the peers' output, since it differs when a batch is replayed.
"""

import os
import threading
import time
from pathlib import Path

from pyspark import daemon

from peerloom.schemas.ebt.frames import VERIFIED
from peerloom.schemas.ebt.message import WORK

FOLDER_VARIABLE = "PEERLOOM_BENCH_COUNTS"
# Each new content of this file asks every worker to empty its cache and count from zero.
ROUND_FILE = "round"


def report(folder: Path) -> None:
    said = current = ""
    while True:
        if (asked := (folder / ROUND_FILE).read_text()) != current:
            current, WORK.verifications = asked, 0
            VERIFIED.clear()
        if (now := f"{current} {WORK.verifications}") != said:
            draft = folder / f"{os.getpid()}.draft"
            draft.write_text(said := now)
            draft.replace(draft.with_suffix(".count"))
        time.sleep(0.5)


def start_reporting() -> None:
    threading.Thread(target=report, args=(Path(os.environ[FOLDER_VARIABLE]),), daemon=True).start()


if __name__ == "__main__":
    os.register_at_fork(after_in_child=start_reporting)
    daemon.manager()
