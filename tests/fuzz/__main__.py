"""Fuzz each target for a while. What breaks one is saved in `found`, where the tests run it."""

import argparse
import hashlib
import io
import subprocess
import sys
import tempfile
import traceback
from contextlib import redirect_stderr
from pathlib import Path

import atheris

with redirect_stderr(io.StringIO()), atheris.instrument_imports(include=["peerloom"]):
    from peerloom.schemas.errors import PeerloomError

    from .targets import FOUND, targets

    TARGETS = targets()

# An input starts with the number of the case that it goes to.
CASE_BYTES = 2


def fuzz(name, seconds, corpus):
    cases, places = TARGETS[name], set()
    for number, case in enumerate(cases):
        (corpus / str(number)).write_bytes(number.to_bytes(CASE_BYTES, "big") + case.sample)

    def attempt(data):
        payload = data[CASE_BYTES:]
        try:
            cases[int.from_bytes(data[:CASE_BYTES], "big") % len(cases)].run(payload)
        except PeerloomError:
            pass
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1][:2]
            if place not in places:
                places.add(place)
                path = FOUND / name / hashlib.sha256(payload).hexdigest()[:12]
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(payload)
                print(f"{path}: {error!r:.200} at {place}", flush=True)

    options = [f"-max_total_time={seconds}", "-timeout=20", "-max_len=8192", "-verbosity=1"]
    atheris.Setup([sys.argv[0], str(corpus), *options], attempt)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="make fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--target", choices=TARGETS, action="append")
    parser.add_argument("--corpus", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.corpus:
        return fuzz(arguments.target[0], arguments.seconds, arguments.corpus)
    failed = False
    # libFuzzer ends its process, so each target has one of its own.
    for name in arguments.target or TARGETS:
        with tempfile.TemporaryDirectory() as corpus:
            options = ["--target", name, "--seconds", str(arguments.seconds), "--corpus", corpus]
            command = [sys.executable, "-m", __package__, *options]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        print(f"{name}: {done.stderr.splitlines()[-1]}\n{done.stdout}", end="", flush=True)
        failed |= bool(done.stdout or done.returncode)
    sys.exit(failed)


main()
