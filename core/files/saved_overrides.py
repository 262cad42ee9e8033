"""Overrides that are saved for an instrument, and reading a file with them.

A saved signal or pixel size corrects one statement. A file that states something else, such as a
binned one, is believed.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import filelock
import msgspec
from msgspec.structs import asdict, replace

from kayser.errors import FormatError
from kayser.files.durable import write_atomically
from kayser.files.overrides import Overrides, Ratio
from kayser.files.signals import AxisUnit, DoubtError
from kayser.files.toml import allowed_at, cause_of, read_toml, toml_text
from kayser.files.turning import Flip
from kayser.files.vendor_image import VendorImage
from kayser.home import state_folder
from kayser.image import PixelSize, Region, pitch_um

Reader = Callable[[Overrides], VendorImage]


class Saved(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    flip: Flip | None = None
    transpose: bool = False
    axis_unit: AxisUnit | None = None
    signal: Ratio | None = None
    instead_of_signal: Ratio | None = None
    pixel_size_um: PixelSize = None
    instead_of_pixel_size_um: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        try:
            pitch_um(self.pixel_size_um)
        except FormatError as error:
            raise ValueError(error) from None  # msgspec adds where it stands

    @property
    def overrides(self) -> Overrides:
        return Overrides(**{k: v for k, v in asdict(self).items() if not k.startswith("instead")})

    def corrections(self, own: Region) -> list[str]:
        sizes_um = own.pixel_size_um, self.instead_of_pixel_size_um
        same_size = sizes_um[0] is None or (
            sizes_um[1] is not None
            and all(
                math.isclose(*pair, rel_tol=1e-3)
                for pair in zip(sizes_um[0], sizes_um[1], strict=True)
            )
        )
        return ["signal"] * (own.signal == self.instead_of_signal) + ["pixel_size_um"] * same_size


class _SavedFile(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    instruments: dict[str, Saved] = {}


def saved_path() -> Path:
    return state_folder("overrides.toml")


def read_with(read: Reader, given: Overrides, maker: str) -> tuple[VendorImage, Overrides]:
    """The image, and every override that it got. `maker` is the instrument unless one is given."""
    instrument = given.instrument or maker
    saved = _load().get(_key(instrument), Saved()) if given.saved and instrument else Saved()
    taken: dict[str, Any] = {}

    def take(*names: str) -> bool:
        new = [n for n in names if getattr(saved, n) and not getattr(given, n) and n not in taken]
        taken.update({name: getattr(saved, name) for name in new})
        return bool(new)

    take("axis_unit", *(() if given.flip or given.transpose else ("flip", "transpose")))
    while True:
        try:
            image = read(used := replace(given, **taken, saved=False))
        except DoubtError as doubt:
            if not take(doubt.setting):
                raise
        else:
            if not take(*saved.corrections(image.region)):
                break
    image = image.turned(used.turn).made_on(used.instrument, used.mode)
    if used.pixel_size_um:
        image = image.described(pixel_size_um=pitch_um(used.pixel_size_um))
    if taken:
        image = image.noted(f"Read with {Overrides(**taken).flags}, as saved for {instrument}.")
    return image, used


def save(read: Reader, given: Overrides, maker: str) -> tuple[str, Overrides]:
    """Add to what is saved, or without `given.saved` replace it. Returns the name and the sum."""
    if not (instrument := given.instrument or maker):
        raise FormatError("This file does not name its instrument. Give --instrument NAME.")
    changes: dict[str, Any] = {"axis_unit": given.axis_unit} if given.axis_unit else {}
    if given.flip or given.transpose:
        changes |= {"flip": given.flip, "transpose": given.transpose}
    for name in ("signal", "pixel_size_um"):
        if value := getattr(given, name):
            changes |= {name: value, f"instead_of_{name}": _own(read, given, name)}
    (path := saved_path()).parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        instruments = _load()
        earlier = instruments.pop(_key(instrument), Saved())
        if (saved := replace(earlier if given.saved else Saved(), **changes)) != Saved():
            instruments[_key(instrument)] = saved
        write_atomically(path, toml_text(_SavedFile(1, instruments)).encode())
    return instrument, saved.overrides


def _own(read: Reader, given: Overrides, name: str) -> object:
    with suppress(FormatError):  # then the file says nothing that could be used
        own = getattr(read(replace(given, **{name: None})).region, name)
        return None if own == "single-beam" else own
    return None


def _load() -> dict[str, Saved]:
    if not (path := saved_path()).exists():
        return {}
    try:
        instruments = msgspec.convert(read_toml(path), _SavedFile).instruments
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
