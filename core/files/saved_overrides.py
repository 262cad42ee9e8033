"""Overrides that are saved for an instrument, and reading a file with them.

A saved unit or pixel size corrects what one file stated, or its silence. A file that states
something else, such as a binned one, is believed.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import filelock
import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from kayser.errors import FormatError
from kayser.files.durable import make_folder, write_atomically
from kayser.files.formats import Format
from kayser.files.home import state_folder
from kayser.files.overrides import Overrides, Ratio
from kayser.files.reading import SetReader
from kayser.files.signals import AxisUnit, DoubtError
from kayser.files.toml import allowed_at, cause_of, read_toml, toml_text
from kayser.files.turning import Flip
from kayser.files.vendor_image import VendorImage
from kayser.image import PixelSize, Region, pitch_um

_FORMAT = Format("a file of saved overrides", 1)
_CORRECTIONS = ("axis_unit", "signal", "pixel_size_um")


class Saved(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    flip: Flip | None = None
    transpose: bool = False
    axis_unit: AxisUnit | None = None
    instead_of_axis_unit: AxisUnit | None = None
    signal: Ratio | None = None
    instead_of_signal: Ratio | None = None
    pixel_size_um: PixelSize = None  # of the image after `transpose`
    instead_of_pixel_size_um: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        try:
            pitch_um(self.pixel_size_um)
        except FormatError as error:
            raise ValueError(error) from None  # msgspec adds where it stands

    @property
    def overrides(self) -> Overrides:
        return Overrides(**{k: v for k, v in asdict(self).items() if not k.startswith("instead")})

    def turned(self, flip: Flip | None, transpose: bool) -> "Saved":
        size_um = self.pixel_size_um
        if isinstance(size_um, tuple) and transpose != self.transpose:
            size_um = size_um[1], size_um[0]
        return replace(self, flip=flip, transpose=transpose, pixel_size_um=size_um)

    def corrects(self, name: str, own: Any) -> bool:
        """`own` is what a file says for that setting, or None."""
        instead_of = getattr(self, f"instead_of_{name}")
        if isinstance(own, tuple) and instead_of:
            return bool(np.allclose(own, instead_of, rtol=1e-3))
        return bool(own == instead_of)


class _SavedFile(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    instruments: dict[str, Saved] = {}


def saved_path() -> Path:
    return state_folder("overrides.toml")


def read_with(read: SetReader, given: Overrides) -> tuple[VendorImage, Overrides]:
    """The image, and every override that it got."""
    instrument = given.instrument or read.maker
    wanted = given.saved and instrument and not read.is_export  # an export has had them already
    saved = _load().get(_key(instrument), Saved()) if wanted else Saved()
    if given.flip or given.transpose:
        saved = saved.turned(given.flip, given.transpose)
    names = ("flip", "transpose", *_CORRECTIONS)
    offered = {n: value for n in names if (value := getattr(saved, n)) and not getattr(given, n)}
    taken: dict[str, Any] = {n: offered.pop(n) for n in ("flip", "transpose") if n in offered}
    while True:
        used = replace(given, **taken, saved=False)
        try:
            image = read(used)
        except DoubtError as doubt:
            if not (doubt.setting in offered and saved.corrects(doubt.setting, None)):
                raise
            due = [doubt.setting]
        else:
            due = [n for n in offered if saved.corrects(n, _stated(read, used, image.region, n))]
            if not due:
                break
        taken |= {name: offered.pop(name) for name in due}
    image = image.turned(used.turn).made_on(used.instrument, used.mode)
    if used.pixel_size_um:
        image = image.described(pixel_size_um=pitch_um(used.pixel_size_um))
    if taken:
        image = image.noted(f"Read with {Overrides(**taken).flags}, as saved for {instrument}.")
    return image, used


def save(read: SetReader, given: Overrides) -> tuple[str, Overrides]:
    """Add to what is saved, or without `given.saved` replace it. Returns the name and the sum."""
    if not (instrument := given.instrument or read.maker):
        raise FormatError("This file does not name its instrument. Give --instrument NAME.")
    changes: dict[str, Any] = {}
    stated = read_with(read, given)[1]  # one correction may need another that is saved
    for name in _CORRECTIONS:
        if value := getattr(given, name):
            own, without = None, replace(stated, **{name: None})
            with suppress(FormatError):  # then the file says nothing that could be used
                own = _stated(read, without, read(without).region, name)
            if name != "pixel_size_um" and own in (value, "single-beam"):
                own = None  # nothing is corrected, so it is meant for files that leave doubt
            changes |= {name: value, f"instead_of_{name}": own}
    make_folder((path := saved_path()).parent)
    with filelock.FileLock(path.with_suffix(".lock")):
        instruments = _load()
        earlier = instruments.pop(_key(instrument), Saved())
        saved = earlier if given.saved else Saved()
        if given.flip or given.transpose:
            saved = saved.turned(given.flip, given.transpose)
        if (saved := replace(saved, **changes)) != Saved():
            instruments[_key(instrument)] = saved
        write_atomically(path, toml_text(_SavedFile(_FORMAT.version, instruments)).encode())
    return instrument, saved.overrides


def _stated(read: SetReader, used: Overrides, own: Region, name: str) -> object:
    """What a file says for a setting. `own` is its region, as read with `used`."""
    if name != "axis_unit":
        return getattr(own, name)
    for unit in get_args(AxisUnit):  # a region has only wavenumbers
        with suppress(FormatError):
            if read(replace(used, axis_unit=unit)).region.wavenumber == own.wavenumber:
                return unit
    return "cm-1"


def _load() -> dict[str, Saved]:
    if not (path := saved_path()).exists():
        return {}
    _FORMAT.require(path, (tree := read_toml(path)).get("version"))
    try:
        instruments = msgspec.convert(tree, _SavedFile).instruments
    except msgspec.ValidationError as error:
        cause = cause_of(error)
        inner = cause.replace("instruments[...].", "").replace(" - at `instruments[...]`", "")
        allowed = allowed_at(Saved if inner != cause else _SavedFile, inner)
        raise FormatError(
            f"{path}: {cause}. Mend or delete it, or give --no-saved. {allowed}".strip()
        ) from None
    return {_key(name): saved for name, saved in instruments.items()}


def _key(instrument: str) -> str:
    return " ".join(instrument.casefold().split())
