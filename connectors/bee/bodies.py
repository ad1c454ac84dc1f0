"""Request and response bodies, streamed between the event loop and the blocking client."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import closing

from anyio import from_thread, move_on_after
from fastapi import Request
from starlette.concurrency import iterate_in_threadpool
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from ...schemas.errors import PeerloomError, Refused
from ...schemas.swarm.inputs import check_size, limited
from ..client.swarm_files import Download

STALL_SECONDS = 60
OCTETS = "application/octet-stream"
# Whatever was uploaded, a browser must not run it.
INERT = {"x-content-type-options": "nosniff"}

_LOG = logging.getLogger("peerloom.bee")


def read_body(request: Request, max_bytes: int) -> Iterator[bytes]:
    """For a worker thread. A declared length over the limit is refused before any is read."""
    check_size(int(request.headers.get("content-length", 0)), max_bytes)
    stream = request.stream()
    return limited(iter(lambda: from_thread.run(_next_piece, stream), b""), max_bytes)


async def _next_piece(stream: AsyncIterator[bytes]) -> bytes:
    with move_on_after(STALL_SECONDS):
        return await anext(stream, b"")
    raise Refused("stalled", f"no part of the upload came for {STALL_SECONDS} s")


class FileBody(StreamingResponse):
    """A failure after the headers drops the connection, so a short body never passes as whole."""

    def __init__(self, download: Download) -> None:
        self._download = download
        self._pieces = iter(download)
        headers = INERT | {"content-length": str(download.size)}
        super().__init__(iterate_in_threadpool(self._pieces), headers=headers, media_type=OCTETS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with closing(self._pieces):
            try:
                await super().__call__(scope, receive, send)
            except PeerloomError as error:
                _LOG.warning("The download of %s broke off: %s", self._download.reference, error)
