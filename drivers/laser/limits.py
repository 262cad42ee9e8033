"""The limits that hold for every laser, whatever its driver."""

from typing import Annotated

from msgspec import Meta

from kayser.drivers.registry import DriverSettings
from kayser.errors import DeviceError, KayserError, explain


class EmissionUnknownError(DeviceError):
    """The laser has not confirmed that it is dark."""

    def __str__(self) -> str:
        return f"{self.args[0]} Emission is unknown: take the laser to be on, and turn its key off."


def bare_cause(error: Exception) -> str:
    """What went wrong, without any verdict on emission, which a later attempt may change."""
    if isinstance(error, EmissionUnknownError):
        return str(error.args[0])
    if isinstance(error, KayserError | OSError):
        return explain(error)
    return f"The driver failed: {error!r}."


class LaserSettings(DriverSettings, frozen=True, kw_only=True):
    """What the guard needs to know. A driver whose settings lack these gets the defaults."""

    heartbeat_s: Annotated[
        float,
        Meta(ge=0.1, le=60, description="The guard disarms if acquisition stalls for this long."),
    ] = 10.0
    emission_limit_s: Annotated[
        float,
        Meta(gt=0, le=3600, description="The longest unbroken emission. One sweep must fit in it."),
    ] = 900.0
    check_every_s: Annotated[
        float,
        Meta(ge=0.01, le=1, description="How often the guard checks an armed laser."),
    ] = 0.2
    persistence_s: Annotated[
        float,
        Meta(
            ge=0, description="How long a guard left alone tries to reach a laser that may be on."
        ),
    ] = 600.0

    @property
    def link(self) -> str:
        """Settings with the same link reach the same laser."""
        return self.driver


def limits_of(settings: DriverSettings) -> LaserSettings:
    if isinstance(settings, LaserSettings):
        return settings
    return LaserSettings(driver=settings.driver)
