"""Keys for other machines. This one keeps their public halves, and each holder a secret half."""

import codecs
import ipaddress
import os
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import filelock
import msgspec
import zmq
from msgspec import Meta
from msgspec.structs import replace

from kayser.errors import DaemonError, KayserError, explain
from kayser.files.durable import sync_file, sync_folder, write_atomically, writing
from kayser.files.formats import Format
from kayser.files.home import private_folder
from kayser.protocol.discovery import Register
from kayser.protocol.keys import KeyPair, stored_keys

DEFAULT_PORT = 16510
DAEMONS_REACHED = 3  # at once
PORTS = 1 + 3 * DAEMONS_REACHED  # one to ask which daemons run, and three for each
_EVERY_INTERFACE = "0.0.0.0"
_LARGEST_KEY_FILE_BYTES = 1 << 16
_HOST = r"^[A-Za-z0-9]([A-Za-z0-9._-]{0,251}[A-Za-z0-9])?\Z"
_LOWEST_PORT, _HIGHEST_PORT = 1024, 65536 - PORTS

_Key = Annotated[str, Meta(pattern=r"^[0-9A-Za-z.:+=^!/*?&<>()\[\]{}@%$#-]{40}\Z")]
_Port = Annotated[int, Meta(ge=_LOWEST_PORT, le=_HIGHEST_PORT)]


class KeyRefusedError(DaemonError):
    """The other machine answers, and does not admit the key. Trying again will not help."""


_KEY_FORMAT = Format("a key", 1)
_ACCESS_FORMAT = Format(
    "a list of granted keys",
    1,
    "No other machine is admitted, and no run is affected. Delete it, and grant the keys again.",
)


class Grant(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    public: str
    control: bool
    granted: datetime


class Access(msgspec.Struct, frozen=True, kw_only=True):
    """Where this user's daemons listen for other machines, as long as there is a grant."""

    host: str = ""
    port: _Port = DEFAULT_PORT
    grants: tuple[Grant, ...] = ()

    def allows(self, public: str, control: bool) -> bool:
        return any(g.public == public and g.control >= control for g in self.grants)

    @property
    def ports(self) -> range:
        return range(self.port, self.port + PORTS)

    @property
    def everywhere(self) -> bool:
        return self.interface == _EVERY_INTERFACE

    @property
    def interface(self) -> str:
        """A name may stand for any of this machine's addresses, so it means them all."""
        if self.host.lower() == "localhost":
            return "127.0.0.1"
        try:
            return str(ipaddress.IPv4Address(self.host))
        except ValueError:
            return _EVERY_INTERFACE


class KeyFile(msgspec.Struct, frozen=True, kw_only=True):
    """All that another machine needs."""

    version: int = _KEY_FORMAT.version
    name: str
    host: Annotated[str, Meta(pattern=_HOST)]
    port: _Port
    server_key: _Key
    public: _Key
    secret: _Key


class Keyring:
    def __init__(self) -> None:
        self.path = private_folder("keys") / "access.json"

    def read(self) -> Access:
        try:
            return _ACCESS_FORMAT.decode(self.path, self.path.read_bytes(), Access)
        except FileNotFoundError:
            return Access()

    def grant(self, name: str, out: Path, *, control: bool = False, address: str = "") -> Access:
        """Write a new key to `out`, which is the only copy of its secret."""
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise KayserError(
                f"{name!r} cannot name a key. Use up to 64 letters, digits, dots and hyphens, as "
                "in office-laptop."
            )
        with self._changing() as access:
            if _named(access, name):
                raise KayserError(
                    f"There is a key named {name}. Choose another name, or first end that key "
                    f"with `kayser keys revoke {name}`."
                )
            access, keys = _at(access, address), KeyPair.new()
            file = KeyFile(
                name=name,
                host=access.host,
                port=access.port,
                server_key=stored_keys("daemon").public,
                public=keys.public,
                secret=keys.secret,
            )
            now = datetime.now(UTC).replace(microsecond=0)
            new = Grant(name=name, public=keys.public, control=control, granted=now)
            with _secret_in(out, msgspec.json.format(msgspec.json.encode(file)) + b"\n"):
                return self._save(replace(access, grants=(*access.grants, new)))

    def revoke(self, name: str) -> Access:
        with self._changing() as access:
            if not (old := _named(access, name)):
                raise KayserError(f"There is no key named {name}. `kayser keys list` names them.")
            return self._save(replace(access, grants=tuple(g for g in access.grants if g != old)))

    def problems(self) -> dict[str, str]:
        """By running daemon, why other machines cannot reach it; empty where they can."""
        running = [address for address in Register().running() if not address.private]
        shut = not any(address.door for address in running)
        taken = (
            f"Port {self.read().port} is taken, as by another user's Kayser. Free it, or grant the "
            "keys again with another port in --address."
        )
        return {
            a.service or a.daemon: a.problem or (taken * shut if a.port else "about to listen.")
            for a in running
        }

    @contextmanager
    def _changing(self) -> Iterator[Access]:
        with filelock.FileLock(self.path.with_suffix(".lock")):
            yield self.read()

    def _save(self, access: Access) -> Access:
        write_atomically(self.path, msgspec.json.format(_ACCESS_FORMAT.encode(access)))
        return access


def read_key_file(path: Path) -> KeyFile:
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(_LARGEST_KEY_FILE_BYTES).removeprefix(codecs.BOM_UTF8)
        _KEY_FORMAT.require_json(path, content)
        key = msgspec.json.decode(content, type=KeyFile)
        zmq.curve_public(key.server_key.encode())  # it fails on what is not Z85
        if zmq.curve_public(key.secret.encode()).decode() == key.public:
            return key
        cause = f"{path} has been altered: its two halves do not match."
    except zmq.ZMQError:
        cause = f"{path} has been altered, and holds no key."
    except OSError as error:
        cause = explain(error)
    except msgspec.ValidationError as error:
        field = re.findall(r"`(?:\$\.)?(\w+)`", str(error))[-1:]
        known = [name for name in field if name in KeyFile.__struct_fields__]
        cause = f"{path} is not a whole key{''.join(f': its `{n}` is wrong' for n in known)}."
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        cause = f"{path} is not a key, which is JSON in UTF-8."
    raise KayserError(f"{cause} Use the file that `kayser keys grant` wrote on the instrument PC.")


def _named(access: Access, name: str) -> Grant | None:
    return next((g for g in access.grants if g.name.casefold() == name.casefold()), None)


def _at(access: Access, address: str) -> Access:
    if not address and not access.grants:
        raise KayserError(
            "Nothing listens to the network until you say where. Add --address with this PC's "
            "name or IPv4 address, as the other machine reaches it."
        )
    moved = replace(access, **_parsed(address)) if address else access
    if access.grants and (moved.host.lower(), moved.port) != (access.host.lower(), access.port):
        raise KayserError(
            f"The keys granted so far lead to {access.host}:{access.port}. Leave out --address, "
            "or revoke them all first."
        )
    try:
        with socket.socket() as probe:
            probe.bind((moved.interface, 0))
    except OSError:
        raise KayserError(
            f"{moved.host} is not an address of this PC. Give the instrument PC's own address, "
            "not the other machine's."
        ) from None
    return moved


def _parsed(address: str) -> dict[str, str | int]:
    host, colon, port = address.strip().partition(":")
    try:
        usable = not ipaddress.IPv4Address(host).is_unspecified
    except ValueError:  # a mistyped number must not pass for a name, which opens every interface
        usable = bool(re.match(_HOST, host)) and not re.match(r"\d+(\.|\Z)", host)
    if not usable or (colon and not re.fullmatch(r"[0-9]{1,5}", port)):
        raise KayserError(
            f"{address!r} is not an address that another machine can use. Give this PC's name or "
            f"IPv4 address, and a port if {DEFAULT_PORT} will not do: scope-pc:17000."
        )
    if not _LOWEST_PORT <= (number := int(port or DEFAULT_PORT)) <= _HIGHEST_PORT:
        raise KayserError(f"The port must lie between {_LOWEST_PORT} and {_HIGHEST_PORT}.")
    return {"host": host, "port": number}


@contextmanager
def _secret_in(path: Path, content: bytes) -> Iterator[None]:
    """An error takes the file away again: it would open nothing, and be in the next one's way."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise KayserError(f"{path} exists, and is left as it is. Give another --out.") from None
    with ExitStack() as on_error:
        on_error.callback(path.unlink)
        with writing(path), os.fdopen(descriptor, "wb") as file:
            file.write(content)
            sync_file(file)
        sync_folder(path.parent)
        yield
        on_error.pop_all()
