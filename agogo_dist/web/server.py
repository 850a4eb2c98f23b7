"""`agogo serve`: a read-only HTTP server for one run, on loopback."""

import asyncio
import logging
import os
import re
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from agogo_dist.storage.history import check_is_run
from agogo_dist.storage.layout import BEST, GAMES, METRICS, MODELS
from agogo_dist.utils.errors import AgogoError
from agogo_dist.utils.user_code import UserCode
from agogo_dist.web.dashboard import get_dashboard

STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def serve(run: Path, code: list[UserCode], port: int, on_listening: Callable[[str], Any]) -> None:
    app = create_app(run, code)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise AgogoError(f"cannot use port {port} ({cause}): choose another with --port") from None
    on_listening(f"http://127.0.0.1:{listener.getsockname()[1]}/")
    web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=1)


def create_app(run: Path, code: list[UserCode]) -> web.Application:
    _check_symlinks(run)
    check_is_run(run)
    executor = ThreadPoolExecutor(1)

    @cache
    def get_board_service() -> Any:
        from agogo_dist.web.board_service import BoardService  # lazily: it imports torch

        return BoardService(run, code)

    def create_response(get_content: Callable[[], Any]) -> web.Response:
        """Errors are handled in the pool's thread: a cancelled request reads no future."""
        try:
            _check_symlinks(run)
            return web.json_response(get_content())
        except (AgogoError, OSError) as error:
            return web.json_response({"error": str(error)}, status=400)
        except Exception as error:
            logging.getLogger(__name__).exception("a request failed")
            return web.json_response({"error": f"{type(error).__name__}: {error}"}, status=500)

    async def handle_dashboard(_: web.Request) -> web.Response:
        return await asyncio.to_thread(create_response, lambda: get_dashboard(run))

    async def handle_board(request: web.Request) -> web.Response:
        endpoint, body = request.match_info["endpoint"], await request.read()
        return await asyncio.get_running_loop().run_in_executor(
            executor, create_response, lambda: get_board_service().handle_request(endpoint, body)
        )

    async def handle_index(_: web.Request) -> web.FileResponse:
        return web.FileResponse(STATIC / "index.html")

    app = web.Application(middlewares=[_require_same_origin])
    app.add_routes([web.get("/", handle_index), web.static("/static", STATIC)])
    app.add_routes([web.get("/api/run", handle_dashboard)])
    app.add_routes([web.post("/api/{endpoint:position|analysis|game}", handle_board)])
    return app


@web.middleware
async def _require_same_origin(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Guards against CSRF and DNS rebinding. Any port is accepted, for SSH tunnels."""
    host = request.headers.get("Host", "")
    is_loopback = re.fullmatch(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", host)
    if not is_loopback or request.headers.get("Origin", f"http://{host}") != f"http://{host}":
        return web.json_response({"error": "cross-origin requests are forbidden"}, status=403)
    response = await handler(request)
    response.headers.update(HEADERS)
    return response


def _check_symlinks(run: Path) -> None:
    for part in (run / name for name in (BEST, METRICS, MODELS, GAMES)):
        for path in (part, *part.glob("*")):
            if path.is_symlink() and not path.resolve().is_relative_to(run.resolve()):
                raise AgogoError(f"{path} is a symlink out of the run directory, and is not read")
