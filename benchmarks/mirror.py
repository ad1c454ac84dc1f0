"""A mirror between two sites, against MirrorMaker 2 on the same records and brokers."""

import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from harness.copiers import Brokers, mirror_maker, mirroring_sites, two_brokers
from harness.meter import Meter
from harness.orders import Copy, Source, make_orders, messages
from harness.site import PATIENCE_SECONDS

Figures = dict[str, Any]
RECORDS = 2_000_000
QUICK_RECORDS = 400_000
STEADY_RATE = 1_000


def measure(quick: bool) -> Figures:
    orders = make_orders(QUICK_RECORDS if quick else RECORDS)
    seconds, runs = 5 if quick else 20, {}
    with tempfile.TemporaryDirectory() as name, two_brokers(folder := Path(name)) as brokers:
        # The run that gives no headline's CPU comes first, and warms the brokers for the others.
        for topic, codec in (("mm2_zstd", "zstd"), ("mm2", "none")):
            source = Source(brokers.near.bootstrap, topic, orders, {})
            with mirror_maker(folder, brokers, topic, codec) as pids:
                runs[topic] = _copy(brokers, pids, source, seconds if codec == "none" else 0)
        source = Source(brokers.near.bootstrap, "peerloom", orders, {})
        with mirroring_sites(folder, brokers, source.topic, {"far": source.topic}) as sites:
            runs["peerloom"] = _copy(brokers, sites.pids, source, seconds)

    def ratio(key: str, other: str) -> float:
        return round(runs["peerloom"][key] / runs[other][key], 3)

    return {
        "mirror_vs_mm2": ratio("records_per_cpu_second", "mm2"),
        "mirror_bytes_vs_mm2": ratio("crossed_bytes_per_record", "mm2"),
        "mirror_bytes_vs_mm2_zstd": ratio("crossed_bytes_per_record", "mm2_zstd"),
        "mirror": {
            "records": len(orders),
            "value_bytes": round(statistics.fmean(map(len, orders))),
            **runs,
        },
    }


def _copy(brokers: Brokers, pids: Sequence[int], source: Source, steady_seconds: int) -> Figures:
    copy, warm = Copy(brokers.far.bootstrap, source.topic, source), len(source.orders) // 5
    count = len(source.orders) - warm
    producer = source.producer({})
    source.send(producer, warm)
    producer.flush()
    copy.await_record(source.sent)
    # One commit shows the copier all the rest, so the cost of writing the source is not counted.
    held = {"transactional.id": source.topic, "transaction.timeout.ms": PATIENCE_SECONDS * 1000}
    producer = source.producer(held)
    producer.init_transactions()
    producer.begin_transaction()
    source.send(producer, count)
    producer.flush()
    before = brokers.crossed_bytes
    with Meter([*pids, *(each.pid for each in brokers)]) as meter:
        producer.commit_transaction()
        copy.await_record(source.sent)
    figures = {
        "records_per_cpu_second": round(count / meter.cpu_seconds),
        "records_per_second": round(count / meter.seconds),
        "crossed_bytes_per_record": round((brokers.crossed_bytes - before) / count, 1),
        "cpu_us_per_record": {
            role: round(spent / count * 1e6, 2) for role, spent in meter.cpu_by_process.items()
        },
        "peak_mb": round(meter.peak_mb),
        "peak_mb_by_process": {role: round(mb) for role, mb in meter.peak_mb_by_process.items()},
    }
    if steady_seconds:
        figures |= _delay(source, copy, steady_seconds)
    copy.check()
    print(f"  {source.topic}: {figures}", file=sys.stderr, flush=True)
    return figures


def _delay(source: Source, copy: Copy, seconds: int) -> Figures:
    """From producing a record to reading it in the copy. Half as long goes before, to settle."""
    producer, first = source.producer({"linger.ms": 0}), source.sent
    warm, total = STEADY_RATE * seconds // 2, STEADY_RATE * seconds * 3 // 2
    sent_at: list[float] = []
    delays: dict[int, float] = {}

    def send() -> None:
        began = time.monotonic()
        while len(sent_at) < total:
            now = time.monotonic()
            due = min(total, int((now - began) * STEADY_RATE)) - len(sent_at)
            sent_at.extend([now] * due)
            source.send(producer, due)
            time.sleep(0.01)
        producer.flush()

    sender = threading.Thread(target=send)
    with closing(copy.consumer(first)) as consumer:
        sender.start()
        for message in messages(consumer):
            if (number := int(message.key()) - first) >= 0:
                delays[number] = (time.monotonic() - sent_at[number]) * 1000
                if len(delays) == total:
                    break
    sender.join()
    kept = sorted(delays[number] for number in range(warm, total))
    return {
        "median_delay_ms": round(statistics.median(kept)),
        "p99_delay_ms": round(kept[len(kept) * 99 // 100]),
    }
