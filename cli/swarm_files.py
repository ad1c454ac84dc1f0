"""Files in and out of Swarm, from the terminal or through Bee's HTTP API."""

import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import click

from ..schemas.errors import UsageError
from ..schemas.swarm.inputs import MAX_FILE_BYTES, read_reference
from .options import Invocation, invoked
from .output import byte_progress, counted, say

BEE_PORT = 1633
# Longer than a node takes to give up, so that its own reason is the one shown.
PATIENCE_SECONDS = 300

_PEER = click.option("--peer", help="The node to go through. Default: the site's oldest.")
_MAX_BYTES = click.option(
    "--max-bytes",
    type=click.IntRange(0),
    default=MAX_FILE_BYTES,
    help="Refuse a larger upload. Default: 1 GiB.",
)


@click.command()
@click.argument("file", type=click.File("rb"))
@_PEER
@click.option("--batch", help="A batch's id or label. Default: the node's automatic batch.")
@click.option("--deferred", is_flag=True, help="Do not wait for the storers' receipts.")
@_MAX_BYTES
@invoked
def put(
    run: Invocation,
    file: IO[bytes],
    peer: str | None,
    batch: str | None,
    deferred: bool,
    max_bytes: int,
) -> None:
    """Store FILE in Swarm, and print its reference. - is standard input."""
    run.client.timeout = PATIENCE_SECONDS
    with byte_progress("Uploading") as advance:
        result = run.client.put(
            file, peer=peer, batch=batch, deferred=deferred, max_bytes=max_bytes, progress=advance
        )
    run.report(result, result["reference"])
    if not (result["pushed"] or deferred):
        say(f"{result['peer']} knows no other node, so it holds the only copy.")


@click.command()
@click.argument("reference")
@_PEER
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write this file, once all of it has come. Default: stdout.",
)
@invoked
def get(run: Invocation, reference: str, peer: str | None, output: Path | None) -> None:
    """Fetch the file that REFERENCE names from Swarm."""
    read_reference(reference)
    if output is None and (run.json or sys.stdout.isatty()):
        raise UsageError("give --output FILE, or without --json redirect standard output")
    to_stdout = output is None or str(output) == "-"
    if to_stdout and run.json:
        raise UsageError("--json and the file cannot share standard output")
    run.client.timeout = PATIENCE_SECONDS
    with _sink(None if to_stdout else output) as sink, byte_progress("Downloading") as advance:
        download = run.client.get(reference, peer=peer)
        for piece in download:
            sink.write(piece)
            advance(len(piece), download.size)
    if not to_stdout:
        result = {"reference": download.reference, "size": download.size, "peer": download.peer}
        run.report(result, f"Wrote {counted(download.size, 'byte')} to {output}.")


@click.command()
@click.argument("peer")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=BEE_PORT, help="Default: 1633; 0 is any."
)
@click.option(
    "--token-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Require this file's text as a bearer token. Needed off loopback.",
)
@click.option("--allow-origin", "origins", multiple=True, help="Let web pages from here use it.")
@_MAX_BYTES
@invoked
def bee(
    run: Invocation,
    peer: str,
    host: str,
    port: int,
    token_file: Path | None,
    origins: tuple[str, ...],
    max_bytes: int,
) -> None:
    """Serve a node through Bee's HTTP API, until Ctrl-C. First JSON line: `url`."""
    from ..connectors.bee import bee_app, serve
    from ..connectors.http_token import is_loopback, read_token

    token = read_token(token_file) if token_file else None
    if token is None and not is_loopback(host):
        raise UsageError(f"to listen on {host}, which is not loopback, give --token-file")
    run.client.timeout = PATIENCE_SECONDS
    run.client.require_node(peer)
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    app = bee_app(run.client, peer, max_bytes=max_bytes, token=token, origins=origins)
    server = serve(app, host, port)
    url = f"http://{f'[{host}]' if ':' in host else host}:{server.port}"
    with suppress(KeyboardInterrupt):
        run.report({"url": url, "peer": peer}, f"Serving {peer} at {url}. Stop with Ctrl-C.")
        stopping.wait()
    server.stop()


@contextmanager
def _sink(path: Path | None) -> Iterator[IO[bytes]]:
    """A regular file is replaced only by a whole download."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}")
    draft = target.with_name(f".peerloom-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


COMMANDS = (put, get, bee)
