"""A stand-in for MIRcatSDK.dll: C function pointers that reach the simulated laser.

The prototypes are written as the vendor's header gives them, and share nothing with the driver.
"""

import ctypes
import socket
from ctypes import POINTER, c_bool, c_char, c_float, c_uint8, c_uint16, c_uint32
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from kayser.drivers.laser.mircat import SdkSettings

WRONG_PROTOTYPE = 0xBAD  # where a real library would corrupt memory

_PROTOTYPES = {
    "Initialize": "",
    "DeInitialize": "",
    "IsConnectedToLaser": "bool*",
    "GetAPIVersion": "uint16_t* uint16_t* uint16_t*",
    "GetModelNumber": "char* uint8_t",
    "GetSerialNumber": "char* uint8_t",
    "GetNumInstalledQcls": "uint8_t*",
    "GetQclTuningRange": "uint8_t float* float* uint8_t*",
    "IsInterlockedStatusSet": "bool*",
    "IsKeySwitchStatusSet": "bool*",
    "IsEmissionOn": "bool*",
    "IsLaserArmed": "bool*",
    "IsSystemError": "bool*",
    "AreTECsAtSetTemperature": "bool*",
    "GetSystemErrorWord": "uint16_t*",
    "GetActiveQcl": "uint8_t*",
    "ArmLaser": "",
    "DisarmLaser": "",
    "StopScanInProgress": "",
    "GetActualWW": "float* uint8_t* bool*",
    "TuneToWW": "float uint8_t uint8_t",
    "IsTuned": "bool*",
    "TurnEmissionOn": "",
    "TurnEmissionOff": "",
}
_VALUES: dict[str, Any] = {
    "bool": c_bool,
    "char": c_char,
    "float": c_float,
    "uint8_t": c_uint8,
    "uint16_t": c_uint16,
}
_TYPES = _VALUES | {f"{name}*": POINTER(kind) for name, kind in _VALUES.items()}

_INITIALISATION_FAILED, _COMMUNICATION_ERROR, _NOT_INITIALISED, _NULL_POINTER = 32, 100, 101, 105


class StandInSettings(SdkSettings, frozen=True, kw_only=True):
    port: Annotated[
        int,
        Meta(ge=1, le=65535, description="The simulated laser's loopback port.", examples=[50000]),
    ]
    secret: Annotated[
        str, Meta(description="What the simulated laser knows its caller by.", examples=["0123"])
    ]

    @property
    def link(self) -> str:
        return f"{self.driver}:{self.port}"

    def load_library(self) -> "StandInLibrary":
        return StandInLibrary(self.port, self.secret)


class StandInLibrary:
    """Like a `ctypes.CDLL`, its functions come without types, and the caller declares them."""

    def __init__(self, port: int, secret: str) -> None:
        self._port, self._secret = port, secret
        self._link: socket.socket | None = None
        self._initialised = False
        self._callbacks = []  # a cast does not keep them alive
        for name, prototype in _PROTOTYPES.items():
            types = [_TYPES[word] for word in prototype.split()]
            callback = ctypes.CFUNCTYPE(c_uint32, *types)(partial(self._enter, name, types))
            self._callbacks.append(callback)
            untyped = ctypes.cast(callback, ctypes.CFUNCTYPE(ctypes.c_int))
            setattr(self, f"MIRcatSDK_{name}", untyped)

    def _enter(self, name: str, types: list[Any], *arguments: Any) -> int:
        declared = getattr(self, f"MIRcatSDK_{name}")
        if list(declared.argtypes or ()) != types or declared.restype is not c_uint32:
            return WRONG_PROTOTYPE
        inputs = [argument for argument in arguments if isinstance(argument, int | float)]
        pointers = [argument for argument in arguments if not isinstance(argument, int | float)]
        if not all(pointers):
            return _NULL_POINTER
        if name == "Initialize":
            return self._initialise()
        if not self._initialised:
            return _NOT_INITIALISED
        code, outputs = self._exchange(name, inputs)
        if name == "DeInitialize":
            self._initialised = False
            self._disconnect()
        for pointer, value in zip(pointers, outputs, strict=False):
            if isinstance(value, str):
                text = value.encode()[: int(inputs[0]) - 1] + b"\0"
                ctypes.memmove(pointer, text, len(text))
            elif isinstance(pointer.contents, c_bool):  # as a byte, so that it can be garbage
                ctypes.memset(pointer, value, 1)
            else:
                pointer[0] = value
        return code

    def _initialise(self) -> int:
        try:
            self._link = self._link or socket.create_connection(("127.0.0.1", self._port))
        except OSError:
            return _INITIALISATION_FAILED
        code, _ = self._exchange("Initialize", [])
        self._initialised = code == 0
        if code:
            self._disconnect()
        return _INITIALISATION_FAILED if code == _COMMUNICATION_ERROR else code

    def _exchange(self, name: str, inputs: list[float]) -> tuple[int, list[Any]]:
        if self._link:
            try:
                self._link.sendall(msgspec.msgpack.encode((self._secret, name, inputs)))
                return msgspec.msgpack.decode(self._link.recv(1024), type=tuple[int, list[Any]])
            except (OSError, msgspec.DecodeError):
                self._disconnect()
        return _COMMUNICATION_ERROR, []

    def _disconnect(self) -> None:
        if self._link:
            self._link.close()
            self._link = None
