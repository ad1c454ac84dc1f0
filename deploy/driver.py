"""The Spark driver of a site: checks, then runs the query with its ticker and HTTP server."""

import argparse
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from filelock import FileLock, Timeout

from ..connectors.directory import Directory
from ..connectors.driver_lock import DriverLock
from ..connectors.extents import read_extents
from ..connectors.http_token import site_token
from ..connectors.kafka import KafkaAccess, Unreachable
from ..connectors.ticker import Ticker
from ..connectors.topics import ensure_topics
from ..connectors.watch.app import watch_app
from ..connectors.watch.lookups import KafkaLookups
from ..connectors.watch.monitor import Monitor
from ..connectors.web import WebServer
from ..schemas.config import USUAL_HTTP_PORT, SiteConfig, load_config
from ..schemas.errors import PeerloomError
from ..schemas.secret import read_keys
from ..streaming.progress import ProgressReader
from ..streaming.query import SiteQuery
from ..streaming.session import spark_settings, start_session
from .admission import keys_to_wake, prepare_checkpoint
from .broker import START_SECONDS
from .cluster import check_executors, prepare_executors
from .doctor.checkpoint import CheckpointReader
from .jars import classpath
from .start import Start


class Driver:
    def __init__(self, config: SiteConfig, http_port: int, start: Start = Start.USUAL) -> None:
        self._config = config
        self._http_port = http_port
        self._how = start
        self._access = KafkaAccess.of(config)
        self._query: SiteQuery | None = None
        self._failure: str | None = None
        self._monitor = Monitor(config.name)
        self._kafka_lock = DriverLock(self._access)
        self.stopping = threading.Event()

    def run(self, on_started: Path | None = None) -> None:
        """Returns once stopped; raises if the site cannot start or its query dies."""
        with ExitStack() as cleanup:
            self._lock(cleanup)
            app = watch_app(
                self._monitor,
                KafkaLookups(self._access),
                lambda: self._failure is None,
                self._is_ready,
                site_token(self._config),
            )
            cleanup.callback(WebServer(app, self._config.settings.http.host, self._http_port).stop)
            query, ticker = self._start(cleanup)
            if on_started is not None:
                on_started.touch()
            while self._failure is None and not self.stopping.wait(0.5):
                self._failure = query.failure() or (
                    None if ticker.is_alive() else "the ticker died"
                )
                if self._kafka_lock.displaced.is_set():
                    # Not even the batch in hand may be finished.
                    query.query.stop()
                    self._failure = "another driver took the site while this one was cut off"
        if self._failure is not None:
            print(self._failure, file=sys.stderr)
            raise PeerloomError(f"the query failed: {root_cause(self._failure)}")

    def _is_ready(self) -> bool:
        return self._query is not None and self._failure is None and not self.stopping.is_set()

    def _lock(self, cleanup: ExitStack) -> None:
        # Spark notices a second driver only after both have published.
        checkpoint = self._config.checkpoint
        path = self._config.data / "driver" if "://" in checkpoint else Path(checkpoint)
        try:
            cleanup.enter_context(FileLock(f"{path}.lock", timeout=0))
        except Timeout:
            raise PeerloomError(f"another driver is running on {checkpoint}") from None
        # Taken while Spark starts, and let go only after Spark has stopped.
        cleanup.callback(self._kafka_lock.release)

    def _start(self, cleanup: ExitStack) -> tuple[SiteQuery, threading.Thread]:
        config = self._config
        keys = read_keys(config.name, config.secret_file)
        with ThreadPoolExecutor(1) as beside:
            opening = beside.submit(self._open_directory)
            settings = spark_settings(config, classpath(config, "connector"))
            spark = start_session(settings | prepare_executors(config, cleanup))
            cleanup.callback(spark.stop)
            directory = cleanup.enter_context(opening.result())
        check_executors(spark, config, keys, self._access.bootstrap, self.stopping)
        self._kafka_lock.confirm(self.stopping)
        published, extents = directory.refresh(), read_extents(self._access)
        checkpoint = CheckpointReader(spark, config.checkpoint)
        # A start in the wrong place would write that place into the checkpoint as well.
        checkpoint.check_place()
        label = prepare_checkpoint(checkpoint, keys, published, extents, self._how)
        ticker = Ticker(self._access, directory)
        for key in keys_to_wake(label, published):
            ticker.poke(key)
        options = self._access.spark_options()
        self._query = SiteQuery(spark, config, options, label)
        # The monitor stops after the query, so that it commits the last batch's offsets.
        cleanup.callback(self._monitor.stop)
        cleanup.callback(self._query.stop)
        progress = ProgressReader(self._query.query)
        self._monitor.start(directory.summaries, progress.new_batches, self._access)
        ticking = threading.Thread(target=ticker.run, args=(self.stopping,), daemon=True)
        ticking.start()
        cleanup.callback(ticking.join)
        cleanup.callback(self.stopping.set)
        return self._query, ticking

    def _open_directory(self) -> Directory:
        # An embedded broker starts at the same time as Spark.
        began, patience = time.monotonic(), START_SECONDS if self._config.embedded else 0
        while True:
            try:
                ensure_topics(self._access, self._config.settings.kafka)
                # A topic that has just been made may have no leader yet.
                patience = START_SECONDS
                directory = Directory(self._access)
                break
            except Unreachable:
                if time.monotonic() > began + patience or self.stopping.wait(0.2):
                    raise
        try:
            self._kafka_lock.acquire(self.stopping)
        except PeerloomError:
            directory.close()
            raise
        return directory


def root_cause(trace: str) -> str:
    """The last error that a Java or Python stack trace names."""
    errors = re.findall(
        r"^(?:Caused by: |: )?[\w.$]+(?:Error|Exception|Failure): (.+)", trace, re.M
    )
    return (errors[-1] if errors else trace.strip().partition("\n")[0])[:500]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--master", help="in place of the configuration's")
    parser.add_argument("--http-port", type=int)
    parser.add_argument("--start", type=Start, default=Start.USUAL)
    parser.add_argument("--report-to", type=Path, help="a supervisor's folder for word of this run")
    arguments = parser.parse_args()
    reports: Path | None = arguments.report_to
    try:
        config = load_config(arguments.config)
        config.settings.spark.master = arguments.master or config.settings.spark.master
        port = arguments.http_port or config.settings.http.port or USUAL_HTTP_PORT
        driver = Driver(config, port, arguments.start)
        signal.signal(signal.SIGTERM, lambda *_: driver.stopping.set())
        if reports is not None:
            threading.Thread(target=_stop_with_supervisor, args=(driver,), daemon=True).start()
        driver.run(reports / "driver.started" if reports else None)
    except PeerloomError as error:
        if reports is not None:
            (reports / "driver.failed").write_text(str(error), "utf-8")
        sys.exit(f"peerloom: {error}")


def _stop_with_supervisor(driver: Driver) -> None:
    with open(0, "rb", buffering=0, closefd=False) as pipe:
        pipe.read()
    driver.stopping.set()


if __name__ == "__main__":
    main()
