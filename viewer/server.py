"""Running the gateway beside the threads that talk to its daemon."""

import asyncio
import logging
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from kayser.errors import KayserError
from kayser.processes import allow_many_connections
from kayser.protocol.client import Client
from kayser.viewer.feed import Feed
from kayser.viewer.gateway import Gateway
from kayser.viewer.scene import Scene

QUESTIONS_AT_ONCE = 12
_COMMANDS_AT_ONCE = 6  # more than a daemon lets wait, so a pause always finds a thread
_BEAT_EVERY_S = 0.1
_CALLERS_FAULTS = (HttpProcessingError, web.RequestPayloadError, ConnectionError)

# aiohttp would log each broken request with a traceback and its bytes, the token among them.
_log = logging.getLogger(__name__)
_log.addFilter(lambda line: not (line.exc_info and isinstance(line.exc_info[1], _CALLERS_FAULTS)))


@dataclass(frozen=True, kw_only=True)
class Viewer:
    """Of the daemon that is named, or else the newest; with a `key`, on another machine."""

    daemon: str | None = None
    key: Path | None = None
    port: int = 0
    watch_only: bool = False
    stopping: threading.Event = field(default_factory=threading.Event)

    def serve(self, on_ready: Callable[[str], None], beat: Callable[[], None]) -> None:
        """Until it is stopped, or a daemon ends whose name no other will have.

        `on_ready` is given the address, token included. The event loop calls `beat` as it turns.
        """
        with Client(self.daemon, self.key) as client, _listener(self.port) as listener:
            asyncio.run(self._serve(client, listener, on_ready, beat))

    async def _serve(
        self,
        client: Client,
        listener: socket.socket,
        on_ready: Callable[[str], None],
        beat: Callable[[], None],
    ) -> None:
        loop, scene = asyncio.get_running_loop(), Scene(self.watch_only)
        following, asking, commanding = pools = [
            ThreadPoolExecutor(threads, "kayser-viewer")
            for threads in (2, QUESTIONS_AT_ONCE, _COMMANDS_AT_ONCE)
        ]

        def tell(**news: Any) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(partial(scene.update, **news))

        async def ask(question: Any) -> Any:
            return await loop.run_in_executor(asking, client.ask, question)

        async def command(request: Any) -> Any:
            try:
                return await loop.run_in_executor(commanding, client.command, request)
            finally:
                feed.look_again()

        feed = Feed(client, not self.daemon or self.daemon == client.address.service, tell)
        port = listener.getsockname()[1]
        gateway = Gateway(port, scene, ask, None if self.watch_only else command)
        runner = web.AppRunner(
            gateway.application,
            logger=_log,
            access_log=None,
            auto_decompress=False,  # so that a body is as large as it says
            shutdown_timeout=0.05,
        )
        await runner.setup()
        loops = [following.submit(feed.follow), following.submit(feed.follow_queue)]
        try:
            await web.SockSite(runner, listener).start()
            on_ready(gateway.url)
            while not self.stopping.is_set() and not any(each.done() for each in loops):
                beat()
                await asyncio.sleep(_BEAT_EVERY_S)
        finally:
            feed.stop()
            await runner.cleanup()
            for pool in pools:
                pool.shutdown(cancel_futures=True)
        for each in loops:
            each.result()  # a fault ends the viewer, or the page would show a map that stands still


def _listener(port: int) -> socket.socket:
    allow_many_connections()
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise KayserError(f"Port {port} is taken, or reserved. Choose another --port.") from None
