"""Serving a daemon's maps over HTTP on loopback.

The page itself holds no data. Everything else needs the token, which the page finds after the # of
its address, so that no cookie, log or referrer carries it.
"""

import asyncio
import io
import math
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np
from aiohttp import web
from aiohttp.typedefs import Handler
from numpy.typing import NDArray
from PIL import Image

from kayser.errors import KayserError
from kayser.palette import (
    MAX_CLUSTERS,
    NOT_SCANNED,
    NOT_SCANNED_COLOUR,
    RAMP,
    REJECTED_COLOUR,
    UNKNOWN,
    UNKNOWN_COLOUR,
    class_palette,
    cluster_colour,
    indexed_palette,
    ramp_palette,
)
from kayser.protocol.client import Client
from kayser.protocol.layers import CLASSES, CONFIDENCE, SCORE
from kayser.protocol.live_map import LiveMap

_PAGES = {"/": ("index.html", "text/html"), "/style.css": ("style.css", "text/css"),
          "/app.js": ("app.js", "text/javascript")}  # fmt: skip
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LONGEST_POLL_S = 20.0
_LARGEST_SIDE = 2048
_BEAT_EVERY_S = 1.0


class Gateway:
    def __init__(self, port: int) -> None:
        self._token = secrets.token_urlsafe(24)
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self.url = f"http://127.0.0.1:{port}/#{self._token}"
        self._maps: dict[str, LiveMap] = {}
        self._revision = 0
        self._drawn: dict[str, int] = {}  # the revision at which each run's picture last changed
        self._changed = asyncio.Event()
        self.application = web.Application(middlewares=[self._guard], client_max_size=1024)
        self.application.add_routes([web.get(path, self._page) for path in _PAGES])
        self.application.add_routes(
            [web.get("/api/runs", self._runs), web.get("/api/map", self._map)]
        )

    def show(self, maps: dict[str, LiveMap]) -> None:
        def look(live: LiveMap) -> object:
            return (
                live.status.rows,
                live.status.columns,
                live.legend,
                id(live.tiles),
                id(live.lookups),
                id(live.layers),
                live.class_summary and live.class_summary.colours,
            )

        self._revision += 1
        self._drawn = {
            run: self._drawn[run]
            if run in self._maps and look(self._maps[run]) == look(live)
            else self._revision
            for run, live in maps.items()
        }
        self._maps = maps
        self._changed.set()
        self._changed = asyncio.Event()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host not in self._hosts or origin not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="This viewer answers only its own page.")
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if request.path not in _PAGES and not secrets.compare_digest(
            offered, f"Bearer {self._token}".encode()
        ):
            raise web.HTTPUnauthorized(text="Open the whole address that Kayser printed.")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def _page(self, request: web.Request) -> web.Response:
        name, content_type = _PAGES[request.path]
        text = (files("kayser.viewer.static") / name).read_text("utf-8")
        return web.Response(text=text, content_type=content_type)

    async def _runs(self, request: web.Request) -> web.Response:
        """Every run's status and legend, as soon as they are newer than the caller's."""
        if request.query.get("after") == str(self._revision):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _LONGEST_POLL_S)
        state = {
            "revision": self._revision,
            "colours": {
                "rejected": REJECTED_COLOUR,
                "not_scanned": NOT_SCANNED_COLOUR,
                "unknown": UNKNOWN_COLOUR,
                "ramp": RAMP,
            },
            "runs": [
                {
                    "run": run,
                    "status": m.status,
                    "legend": m.legend,
                    "preview": m.preview,
                    "layers": m.layer_units,
                    "classes": m.class_summary,
                    "drawn": self._drawn[run],
                }
                for run, m in self._maps.items()
            ],
        }
        return web.Response(body=msgspec.json.encode(state), content_type="application/json")

    async def _map(self, request: web.Request) -> web.Response:
        if (live := self._maps.get(request.query.get("run", ""))) is None:
            raise web.HTTPNotFound(text="The daemon holds no such run.")
        png, limits = await asyncio.to_thread(_map_png, live, request.query.get("layer"))
        return web.Response(
            body=png, content_type="image/png", headers={"Kayser-Limits": str(limits)}
        )


def serve(
    daemon: str | None, port: int, on_ready: Callable[[str], None], beat: Callable[[], None]
) -> None:
    """Serve a daemon's maps until it ends.

    `on_ready` is given the address, token included. The event loop calls `beat` every second.
    """
    client = Client(daemon)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        client.close()
        raise KayserError(
            f"Port {port} cannot be used ({error.strerror}). Choose another."
        ) from None
    with listener:
        asyncio.run(_serve(client, listener, on_ready, beat))


async def _serve(
    client: Client,
    listener: socket.socket,
    on_ready: Callable[[str], None],
    beat: Callable[[], None],
) -> None:
    gateway, loop = Gateway(listener.getsockname()[1]), asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()

    def hand_over(function: Callable[..., None], argument: Any) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(function, argument)

    def follow() -> None:
        try:
            with client:
                for _ in client.subscribe():
                    hand_over(gateway.show, dict(client.current))
            hand_over(ended.set_result, None)
        except Exception as error:  # or the page would go on showing a map that stands still
            hand_over(ended.set_exception, error)

    runner = web.AppRunner(gateway.application, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        threading.Thread(target=follow, name="kayser-subscriber", daemon=True).start()
        on_ready(gateway.url)
        while not ended.done():
            beat()
            await asyncio.wait([ended], timeout=_BEAT_EVERY_S)
        await ended
    finally:
        await runner.cleanup()


def _map_png(live: LiveMap, layer: str | None) -> tuple[bytes, list[float]]:
    """The picture, and for a layer the values at the two ends of its colours."""
    step, limits = math.ceil(max(live.status.rows, live.status.columns) / _LARGEST_SIDE), [0.0, 1.0]
    classes = live.reduced_classes(step) if layer in (CLASSES, CONFIDENCE, SCORE) else None
    labels = live.reduced(step) if classes is None else classes
    if layer == CLASSES and live.class_summary:
        levels, palette = labels - UNKNOWN, class_palette(live.class_summary.colours)
    elif layer:
        values = live.layer(layer, step)
        limits = _limits(live, layer, values) or limits
        shares = np.clip((values - limits[0]) / ((limits[1] - limits[0]) or 1), 0, 1)
        # The ramp gives up two of its levels, for what is unknown and what is not scanned.
        cases = [np.isfinite(values), labels == UNKNOWN, labels == NOT_SCANNED]
        levels = np.select(cases, [2 + np.rint(252 * shares), 0, 1], 255)
        ramp = np.frombuffer(ramp_palette(), np.uint8).reshape(-1, 3)
        palette = class_palette([])[:6] + np.delete(ramp, [85, 170], axis=0).tobytes()
    else:
        colours = [cluster.colour for cluster in live.legend]
        colours += map(cluster_colour, range(len(colours), MAX_CLUSTERS))
        levels, palette = labels - NOT_SCANNED, indexed_palette(colours)
    picture, png = Image.fromarray(levels.astype(np.uint8)), io.BytesIO()
    picture.putpalette(palette)
    picture.save(png, "PNG", compress_level=1)
    return png.getvalue(), limits


def _limits(live: LiveMap, layer: str, values: NDArray[np.float32]) -> list[float]:
    """Nearly all the values of a layer that has a unit; else its fixed limits. Perhaps none."""
    if live.layer_units.get(layer):
        known = values[np.isfinite(values)]
        return np.percentile(known, [1, 99]).tolist() if known.size else []
    fixed = (layers[layer].limits for layers in live.layers.values() if layer in layers)
    return list(next(filter(None, fixed), ()))
