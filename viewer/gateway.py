"""A daemon's maps, questions and commands over HTTP on loopback.

Everything but the page's files needs the token, which the page finds after the # of its address,
so that no cookie, log or referrer carries it.
"""

import asyncio
import secrets
import struct
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Meta
from xxhash import xxh3_64_hexdigest

from kayser.errors import KayserError
from kayser.protocol.requests import Command, Question
from kayser.protocol.service import MAX_COMMAND_BYTES
from kayser.protocol.turnstile import Turnstile
from kayser.viewer.asked_layers import AskedLayer, AskedLayers
from kayser.viewer.pages import page_files
from kayser.viewer.scene import Scene
from kayser.viewer.squares import LayerSource, Limits, Square

MAX_QUESTION_JSON_BYTES = 256 << 10
MAX_COMMAND_JSON_BYTES = MAX_COMMAND_BYTES * 4 // 3  # its files are in base64
MAX_SQUARES = 128
MAX_OPEN_QUESTIONS = 256
MAX_OPEN_COMMANDS = 16  # each may be large

_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LONGEST_POLL_S = 20.0

Send = Callable[[Any], Awaitable[Any]]


class _SquaresRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    run: str
    layer: LayerSource
    squares: Annotated[list[Square], Meta(max_length=MAX_SQUARES)]
    limits: Limits | None = None  # in place of the usual ones


class Gateway:
    """Without `command`, it only watches."""

    def __init__(self, port: int, scene: Scene, ask: Send, command: Send | None) -> None:
        self._token = secrets.token_urlsafe(24)
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self.url = f"http://127.0.0.1:{port}/#{self._token}"
        self._scene, self._ask, self._command = scene, ask, command
        self._files, self._asked = page_files(), AskedLayers(ask)
        self._turnstile, self._open = Turnstile(), Counter[str]()
        self.application = web.Application(middlewares=[self._guard, self._ration])
        self.application.on_response_prepare.append(_add_headers)
        self.application.add_routes(
            [
                *(web.get(path, self._file) for path in self._files),
                web.get("/api/state", self._state),
                web.post("/api/squares", self._squares),
                web.post("/api/ask", self._question),
                web.post("/api/command", self._order),
            ]
        )

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host, origin = request.headers.get("Host"), request.headers.get("Origin")
        if host not in self._hosts or origin not in (None, f"http://{host}"):
            raise web.HTTPForbidden(text="This viewer answers only its own page.")
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if request.path not in self._files and not secrets.compare_digest(
            offered, f"Bearer {self._token}".encode()
        ):
            raise web.HTTPUnauthorized(
                text="Open the whole address that Kayser printed, with the part after #. "
                "It is new each time that the viewer starts."
            )
        try:
            return await handler(request)
        except KayserError as error:
            raise web.HTTPConflict(text=str(error)) from None

    @web.middleware
    async def _ration(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """By route and behind the token, so that neither questions nor strangers bar a pause."""
        path = request.path
        if path in self._files or request.match_info.http_exception:
            return await handler(request)
        most = MAX_OPEN_COMMANDS if path == "/api/command" else MAX_OPEN_QUESTIONS
        if self._turnstile.wait_s(path):
            raise _too_many(self._turnstile.cause)
        if request.method == "POST" and self._open[path] >= most:
            raise _too_many(
                f"The viewer is busy with {most} such requests. Nothing was done. Try again soon."
            )
        self._open[path] += 1
        try:
            return await handler(request)
        finally:
            self._open[path] -= 1

    async def _file(self, request: web.Request) -> web.Response:
        content, content_type = self._files[request.path]
        return _compressed(content, content_type, charset="utf-8")

    async def _state(self, request: web.Request) -> web.Response:
        """The parts whose tags the caller does not hold, once there is news since its revision."""
        scene, held = self._scene, request.query.get("held", "").split(",")
        if request.query.get("after") == str(scene.revision):
            await scene.changed(_LONGEST_POLL_S)
        parts = scene.parts(request.query.get("run", ""))
        encoded = {name: msgspec.json.encode(part) for name, part in parts.items()}
        tags = {name: xxh3_64_hexdigest(name.encode() + part) for name, part in encoded.items()}
        news = {name: msgspec.Raw(part) for name, part in encoded.items() if tags[name] not in held}
        return _json({"revision": scene.revision, "tags": tags, "parts": news})

    async def _squares(self, request: web.Request) -> web.Response:
        """The length of a JSON header, the header, and the squares that differ from the page's."""
        wanted: _SquaresRequest = await _read(request, _SquaresRequest, MAX_QUESTION_JSON_BYTES)
        if (drawing := self._scene.drawings.get(wanted.run)) is None:
            raise KayserError("The daemon no longer holds this run.")
        live, painter, source = drawing.live, drawing.painter, wanted.layer
        header: dict[str, object] = {"drawn": drawing.revision}
        layer = AskedLayer()
        if source.kind in ("leaves", "reasons", "band"):
            in_sight = (number for each in wanted.squares for number in painter.tiles_in(each))
            layer = await self._asked.get(live, source, in_sight)
            header["missing"] = len(layer.missing(live))
            header |= {"names": dict(layer.names), "pixels": layer.pixels(live)}
        asked = layer.usable(live)

        def paint() -> web.Response:
            usual = painter.usual_limits(source, asked)
            limits, changed, contents = usual and (wanted.limits or usual), [], []
            for square in wanted.squares:
                picture = painter.paint(square, source, asked, limits)
                tag = xxh3_64_hexdigest(picture.data, seed=picture.shape[1])
                if picture.size and tag != square.tag:
                    size = dict(zip(("rows", "columns"), picture.shape, strict=True))
                    changed.append(msgspec.structs.asdict(square) | size | {"tag": tag})
                    contents.append(picture.data)
            head = msgspec.json.encode(
                header | {"usual": usual, "limits": limits, "changed": changed}
            )
            body = b"".join([struct.pack("<I", len(head)), head, *contents])
            return _compressed(body, "application/octet-stream")

        return await asyncio.to_thread(paint)

    async def _question(self, request: web.Request) -> web.Response:
        question = await _read(request, Question, MAX_QUESTION_JSON_BYTES)
        return await asyncio.to_thread(_json, await self._ask(question))

    async def _order(self, request: web.Request) -> web.Response:
        if self._command is None:
            raise web.HTTPForbidden(
                text="This viewer only watches. Start one without --watch-only."
            )
        command = await _read(request, Command, MAX_COMMAND_JSON_BYTES)
        return await asyncio.to_thread(_json, await self._command(command))


def _too_many(cause: str) -> web.HTTPException:
    return web.HTTPTooManyRequests(text=cause, headers={"Retry-After": "1"})


async def _read(request: web.Request, kind: Any, limit_bytes: int) -> Any:
    if (size := request.content_length) is None:
        raise web.HTTPLengthRequired(text="A request must state its length.")
    if size > limit_bytes:
        raise web.HTTPRequestEntityTooLarge(
            limit_bytes,
            size,
            text=f"This request has {size:,} bytes, and the limit is {limit_bytes >> 10} KiB. "
            "Nothing was done. Send less at once.",
        )
    body = await request.clone(client_max_size=limit_bytes + 1).read()
    try:
        message = msgspec.json.decode(body, type=kind)
        msgspec.msgpack.encode(message)  # JSON has larger integers than the daemon can be sent
        return message
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, OverflowError) as error:
        raise web.HTTPBadRequest(
            text=f"That is not understood: {str(error)[:200]}. Nothing was done. Correct it, or "
            "reload the page."
        ) from None


def _json(reply: object) -> web.Response:
    return _compressed(msgspec.json.encode(reply), "application/json")


def _compressed(body: bytes, content_type: str, charset: str | None = None) -> web.Response:
    return web.Response(
        body=zlib.compress(body, 1, wbits=31),
        content_type=content_type,
        charset=charset,
        headers={"Content-Encoding": "gzip"},
    )


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
