"""OPUS's HTTP interface, on a loopback port."""

import itertools
import re
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from kayser.simulators.opus.files import Spectrum, opus_bytes

Scene = Callable[[float, int], Spectrum]  # of the resolution in cm⁻¹ and the co-adds
Fault = Literal["silence", "garbage", "error", "hang-up", "damaged file", "no single channel"]

_VERSION = "20190310"
_PARAMETER = re.compile(r"\s*(\w{3})=('[^']*'|[^,']+)\s*(?:,|$)")
_DEFAULTS = {"RES": "4", "NSS": "32", "NSR": "32", "APT": "6 mm", "SNM": "sample"}
_KNOWN = {*_DEFAULTS, "EXP", "XPP", "PTH", "APF", "PHZ", "ZFF", "HFQ", "LFQ", "PLF", "VEL"}


class _RefusalError(Exception):
    """Its arguments are the text and the id of an error line."""


class OpusStandIn:
    """Serves one command at a time. ``commands`` lists them, and ``loaded`` the open files."""

    def __init__(self, scene: Scene, folder: Path, seconds_per_scan: float) -> None:
        self.commands: list[str] = []
        self.loaded: set[str] = set()
        self._scene = scene
        self._seconds_per_scan = seconds_per_scan
        self._folder = folder.absolute()
        self._folder.mkdir(parents=True, exist_ok=True)
        experiment = self._folder / "microscope.xpm"
        experiment.write_bytes(opus_bytes(None, None, _DEFAULTS))
        self._parameters = {**_DEFAULTS, "EXP": experiment.name, "XPP": str(self._folder)}
        self._reference: Spectrum | None = None
        self._extensions = itertools.count()
        self._faults: list[tuple[str, Fault]] = []
        self._unplugged = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.05)
        self.table: dict[str, object] = {
            "driver": "opus",
            "port": self._listener.getsockname()[1],
            "experiment": str(experiment),
        }
        self._thread = threading.Thread(target=self._serve, name="OPUS stand-in", daemon=True)
        self._thread.start()

    def inject(self, fault: Fault, command: str = "") -> None:
        """Spoil the next command that starts with this text."""
        self._faults.append((command, fault))

    def unplug(self) -> None:
        self._unplugged.set()
        self._thread.join()

    def _serve(self) -> None:
        with self._listener:
            while not self._unplugged.is_set():
                with suppress(OSError), self._listener.accept()[0] as connection:
                    connection.settimeout(5)
                    self._converse(connection)

    def _converse(self, connection: socket.socket) -> None:
        request = b""
        while not request.endswith(b"\r\n\r\n") and (part := connection.recv(4096)):
            request += part
        if not (asked := re.match(rb"GET /OpusCommand\.htm\?(\S+)\r\n", request)):
            return
        command = unquote(asked[1].decode("cp1252", "replace"), "cp1252")
        self.commands.append(command)
        fault = None
        if due := next((f for f in self._faults if command.startswith(f[0])), None):
            self._faults.remove(due)
            fault = due[1]
        if fault == "silence":
            connection.recv(1)  # until the client gives up
        elif fault == "garbage":
            connection.sendall(bytes(range(255, 0, -3)))
        elif fault != "hang-up":
            try:
                lines = self._answer(command, fault)
            except _RefusalError as refusal:
                lines = ["Error: {}. ID: {}".format(*refusal.args)]
            if not self._unplugged.is_set():
                connection.sendall("".join(f"{line}\n\r\n" for line in lines).encode("cp1252"))

    def _answer(self, command: str, fault: Fault | None) -> list[str]:
        if fault == "error":
            raise _RefusalError("The command could not be completed", 9)
        command = command.removeprefix("COMMAND_LINE ")
        if call := re.fullmatch(r"Measure(Sample|Reference)\s*\(0,\s*\{(.*)\}\);?", command):
            return self._measure(call[1] == "Sample", self._parse(call[2]), fault)
        word, _, argument = command.partition(" ")
        match word:
            case "GET_VERSION":
                return [_VERSION]
            case "GET_VERSION_EXTENDED":
                return [f"8.2 Build: 8, 2, 28 {_VERSION}"]
            case "COMMAND_SAY":
                return [argument]
            case "GET_OPUSPATH" | "GET_DATAPATH":
                return ["OK", str(self._folder)]
            case "READ_PARAMETER" if argument in self._parameters:
                return ["OK", self._parameters[argument]]
            case "WRITE_PARAMETER":
                self._parameters |= self._parse("{}='{}'".format(*argument.partition(" ")[::2]))
            case "UnloadAll()":
                self.loaded.clear()
            case "UNLOAD_FILE":
                if argument.strip('"') not in self.loaded:
                    raise _RefusalError("The file is not loaded", 8)
                self.loaded.remove(argument.strip('"'))
            case "OPUS_PARAMETERS":
                pass
            case _:
                raise _RefusalError("Unknown command", 2)
        return ["OK"]

    def _parse(self, text: str) -> dict[str, str]:
        if _PARAMETER.sub("", text):
            raise _RefusalError("The parameters are incomplete", 6)
        parameters = {name: value.strip("'") for name, value in _PARAMETER.findall(text)}
        if parameters.keys() - _KNOWN:
            raise _RefusalError("A parameter's name is wrong", 5)
        return parameters

    def _measure(self, is_sample: bool, given: dict[str, str], fault: Fault | None) -> list[str]:
        parameters = self._parameters | given
        if not Path(parameters["XPP"], parameters["EXP"]).is_file():
            raise _RefusalError("The experiment is missing", 8)
        resolution_cm1 = float(parameters["RES"])
        coadds = int(parameters["NSS" if is_sample else "NSR"])
        # The scene is looked at last, so that a stage which moves on too early spoils the point.
        self._unplugged.wait(coadds * self._seconds_per_scan)
        spectrum = self._scene(resolution_cm1, coadds)
        if not is_sample:
            self._reference = spectrum
            return ["OK", "0"]
        content = opus_bytes(
            None if fault == "no single channel" else spectrum,
            self._reference,
            {"RES": resolution_cm1, "NSS": coadds, "APT": parameters["APT"]},
        )
        stem = Path(parameters.get("PTH", self._folder), parameters["SNM"])
        path = next(p for n in self._extensions if not (p := Path(f"{stem}.{n}")).exists())
        try:
            path.write_bytes(content[: len(content) // 3] if fault == "damaged file" else content)
        except OSError:
            raise _RefusalError("The file could not be saved", 9) from None
        self.loaded.add(str(path))
        return ["OK", "1", f'"{path}" 1']


@contextmanager
def stand_in(
    scene: Scene, folder: Path, *, time_scale: float = 1.0, scans_per_s: float = 5.0
) -> Iterator[OpusStandIn]:
    """OPUS, saving into ``folder``. Its ``table`` is a configuration's ``[spectrometer]``.

    ``scene`` gives evenly spaced wavenumbers and the single beam, and is called on the server's
    thread. A ``time_scale`` of 0 takes no time to scan.
    """
    opus = OpusStandIn(scene, folder, time_scale / scans_per_s)
    try:
        yield opus
    finally:
        opus.unplug()
