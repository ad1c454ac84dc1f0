"""The driver's HTTP server."""

import socket
import threading
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse

from ..schemas.errors import PeerloomError


def health_app(is_alive: Callable[[], bool], is_ready: Callable[[], bool]) -> FastAPI:
    app = FastAPI(title="Peerloom", openapi_url=None)

    def verdict(good: bool) -> JSONResponse:
        return JSONResponse({"ok": good}, 200 if good else 503)

    app.add_api_route("/healthz", lambda: verdict(is_alive()))
    app.add_api_route("/readyz", lambda: verdict(is_ready()))
    return app


class WebServer:
    """Serves an app from a thread of its own."""

    def __init__(self, app: FastAPI, host: str, port: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise PeerloomError(f"cannot listen on {host} port {port}: {error.strerror}") from None
        self.port: int = listener.getsockname()[1]
        config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()
