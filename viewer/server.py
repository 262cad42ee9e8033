"""Running the gateway beside the threads that talk to its daemon."""

import asyncio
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

from kayser.errors import KayserError
from kayser.protocol.client import Client
from kayser.viewer.feed import Feed
from kayser.viewer.gateway import Gateway
from kayser.viewer.scene import Scene

_BEAT_EVERY_S = 0.1
_THREADS = 16  # two follow the daemon, and each of the others can wait for one reply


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
        threads = ThreadPoolExecutor(_THREADS, "kayser-viewer")

        def tell(**news: Any) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(partial(scene.update, **news))

        async def ask(question: Any) -> Any:
            return await loop.run_in_executor(threads, client.ask, question)

        async def command(request: Any) -> Any:
            try:
                return await loop.run_in_executor(threads, client.command, request)
            finally:
                feed.look_again()

        feed = Feed(client, not self.daemon or bool(client.address.service), tell)
        port = listener.getsockname()[1]
        gateway = Gateway(port, scene, ask, None if self.watch_only else command)
        runner = web.AppRunner(gateway.application, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        loops = [threads.submit(feed.follow), threads.submit(feed.follow_queue)]
        try:
            await web.SockSite(runner, listener).start()
            on_ready(gateway.url)
            while not self.stopping.is_set() and not any(each.done() for each in loops):
                beat()
                await asyncio.sleep(_BEAT_EVERY_S)
        finally:
            feed.stop()
            await runner.cleanup()
            threads.shutdown(cancel_futures=True)
        for each in loops:
            each.result()  # a fault ends the viewer, or the page would show a map that stands still


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError:
        raise KayserError(f"Port {port} is taken, or reserved. Choose another --port.") from None
