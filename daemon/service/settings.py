"""The tables of a configuration that are the daemon's own: [serve] and [[watch]]."""

from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import tzlocal
import xxhash
from msgspec import Meta

from kayser.drivers.config import Config, load_config
from kayser.errors import ConfigError
from kayser.files.home import private_folder
from kayser.files.signals import AxisUnit
from kayser.files.toml import allowed_at, cause_of, read_toml
from kayser.files.turning import Flip
from kayser.protocol.night import Corner, Direction

_Seconds = Annotated[float, Meta(ge=0, le=7 * 86400)]
_Text = Annotated[str, Meta(min_length=1)]
_Wavenumber = Annotated[float, Meta(gt=0, le=1e5)]
_Kind = TypeVar("_Kind", bound=msgspec.Struct)


class _Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class ServeTable(_Table, frozen=True, kw_only=True):
    runs: str = ""
    alert_command: tuple[str, ...] = ()
    timezone: str = ""


class WatchTable(_Table, frozen=True, kw_only=True):
    """As the options of `kayser watch`."""

    folder: _Text
    out: str = ""
    recipe: str | None = None
    clusters: int | Literal["auto"] | None = None
    settings: dict[str, Any] = {}
    model: str = ""
    sheet: str = ""
    a1: Corner | None = None
    rows_run: Direction | None = None
    stall_s: Annotated[float, Meta(gt=0, le=7 * 86400)] = 900
    idle_s: _Seconds = 900
    settle_s: _Seconds = 1
    axis_cm1: tuple[_Wavenumber, _Wavenumber] | None = None
    signal: Literal["absorbance", "transmittance", "percent"] | None = None
    axis_unit: AxisUnit | None = None
    flip: Flip | None = None
    transpose: bool = False
    pixel_size_um: float | tuple[float, float] | None = None
    grid: tuple[int, int] | None = None
    serpentine: bool = False
    saved: bool = True
    instrument: str | None = None
    mode: Literal["transmission", "transflection", "reflection", "atr"] | None = None


@dataclass(frozen=True)
class Settings:
    instrument: Config | None
    serve: ServeTable
    watches: tuple[WatchTable, ...]
    zone: tzinfo
    folder: Path  # that of the configuration
    name: str  # of the queue: the same for an instrument, or else for a file, at every start
    demo: Path | None = None  # a demonstration keeps its queue there, and is no instrument's
    demo_slide: str = ""  # the only one that it takes plans for

    def path(self, text: str) -> Path:
        return self.folder / Path(text).expanduser()

    @property
    def runs(self) -> Path:
        return self.path(self.serve.runs) if self.serve.runs else private_folder("runs")


def settings_of(config: Config | Path) -> Settings:
    instrument: Config | None
    if isinstance(config, Config):
        path, instrument = Path("kayser.toml"), config
        tables = {"serve": config.serve or {}, "watch": config.watch}
    else:
        path, tables = config, read_toml(config) if config.is_file() else {}
        only_watches = bool(tables.get("watch")) and tables.keys() <= {"serve", "watch"}
        instrument = None if only_watches else load_config(config)
    if not isinstance(watches := tables.get("watch", ()), list | tuple):
        raise ConfigError(f"{path}: write [[watch]], in double brackets, above each folder.")
    serve = _checked(tables.get("serve", {}), ServeTable, f"{path}, [serve]")
    stage = instrument.table("stage") if instrument else {}
    identity = str(stage.get("port") or stage.get("driver") or path.resolve()).strip().lower()
    return Settings(
        instrument,
        serve,
        tuple(_checked(table, WatchTable, f"{path}, [[watch]]") for table in watches),
        _zone(serve.timezone, path),
        path.absolute().parent,
        xxhash.xxh3_64_hexdigest(identity.encode(errors="replace"))[:8],
    )


def _checked(table: object, kind: type[_Kind], where: str) -> _Kind:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        remedy = allowed_at(kind, cause := cause_of(error))
        if "alert_command" in cause:
            remedy = 'List the program and its arguments, as in ["mail", "-s", "Kayser", "lab"].'
        raise ConfigError(f"{where}: {cause}. {remedy}".strip()) from None


def _zone(name: str, path: Path) -> tzinfo:
    try:
        return ZoneInfo(name) if name else tzlocal.get_localzone()
    except (KeyError, ValueError, OSError):
        which = f"The time zone {name!r}" if name else "This computer's time zone"
        raise ConfigError(
            f'{which} is not known. Name one under [serve] in {path}: timezone = "Europe/Berlin".'
        ) from None
