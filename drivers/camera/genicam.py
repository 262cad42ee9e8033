"""GigE Vision and USB3 Vision cameras, through harvesters and their maker's GenTL producer."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from kayser.drivers.camera.features import CameraSettings, cause
from kayser.drivers.camera.streaming import GenicamCamera
from kayser.errors import DeviceError
from kayser.extras import how_to_install


class GenicamSettings(CameraSettings, frozen=True, kw_only=True):
    producer: Annotated[
        str,
        Meta(
            description="The GenTL producer, a .cti file from the camera's maker",
            examples=["C:/Program Files/Camera/producer.cti"],
        ),
    ]
    serial_number: Annotated[
        str | int | None,
        Meta(description="Which camera, if the producer finds several", examples=["73301414"]),
    ] = None

    def open(self) -> GenicamCamera:
        try:
            from genicam import genapi, gentl
            from harvesters.core import Harvester, ParameterKey, ParameterSet
        except ImportError as error:
            raise DeviceError(
                f"The camera driver needs harvesters ({error}). {how_to_install('camera')}"
            ) from None
        if not Path(self.producer).is_file():
            raise DeviceError(
                f"The camera's producer {self.producer} does not exist. "
                "Set `producer` to the .cti file that came with the camera's software."
            )
        failures = (genapi.GenericException, gentl.GenericException)
        with ExitStack() as undo:
            harvester = undo.enter_context(Harvester())
            try:
                harvester.add_file(str(Path(self.producer).absolute()))
                harvester.update()
                no_chunks = ParameterSet({ParameterKey.ENABLE_AUTO_CHUNK_DATA_UPDATE: False})
                with _keeping_ctrl_c():
                    index = self._choose(harvester.device_info_list)
                    acquirer = harvester.create(index, config=no_chunks)
            except failures as error:
                raise DeviceError(
                    f"The camera cannot be opened ({cause(error)}). "
                    "Close any other program that uses it, such as its maker's viewer."
                ) from None
            camera = GenicamCamera(acquirer, self, failures, release=harvester.reset)
            undo.pop_all()
        return camera

    def _choose(self, cameras: list[Any]) -> int:
        if not cameras:
            raise DeviceError(
                f"{self.producer} finds no camera. Check the camera's power and cable, that no "
                "other program uses it, and that this is a 64-bit GenTL producer that suits it."
            )
        serials = [str(camera.property_dict["serial_number"]) for camera in cameras]
        if self.serial_number is None and len(cameras) == 1:
            return 0
        if self.serial_number is None or str(self.serial_number) not in serials:
            raise DeviceError(f"Set the camera's `serial_number` to one of {', '.join(serials)}.")
        return serials.index(str(self.serial_number))


@contextmanager
def _keeping_ctrl_c() -> Iterator[None]:
    """harvesters takes over SIGINT and swallows it, which would leave a laser emitting."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
