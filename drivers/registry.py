"""Finding drivers by entry point, so that a lab can add its own."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any, Literal

import msgspec

from kayser.errors import ConfigError

Kind = Literal["stage", "camera", "laser", "spectrometer"]


class DriverSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A device's table in the configuration. An entry point in ``kayser.KINDs`` names a subclass.

    Give each field a ``msgspec.Meta(description=…)``: ``kayser init`` writes it as the comment.
    A field without a default also needs ``examples``.
    """

    driver: str

    def open(self) -> Any:
        """Connect, and return the device."""
        raise NotImplementedError


def driver_class(kind: Kind, name: str) -> type[DriverSettings]:
    drivers = entry_points(group=f"kayser.{kind}s")
    if name not in drivers.names:
        known = ", ".join(sorted(drivers.names))
        raise ConfigError(f"There is no {kind} driver {name!r}. The drivers are {known}.")
    found: type[DriverSettings] = drivers[name].load()
    return found


def driver_settings(kind: Kind, table: Mapping[str, object]) -> DriverSettings:
    """Check a device's table against the settings of the driver that it names."""
    name = str(table.get("driver", "")).lower()
    try:
        return msgspec.convert({**table, "driver": name}, driver_class(kind, name))
    except msgspec.ValidationError as error:
        raise ConfigError(f"[{kind}] is wrong: {str(error).replace('`$.', '`')}.") from None
