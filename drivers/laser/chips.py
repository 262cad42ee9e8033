"""Which of a laser's chips reaches a wavenumber."""

from collections.abc import Iterable

from kayser.errors import ConfigError, DeviceError

Chips = dict[int, tuple[float, float]]  # lowest and highest wavenumber, by the chip's number


def chip_for(wavenumber_cm1: float, chips_cm1: Chips) -> int:
    """The chip with most room on either side, since power falls towards a chip's edges."""
    room_cm1, chip = max(
        (min(wavenumber_cm1 - low, high - wavenumber_cm1), n)
        for n, (low, high) in chips_cm1.items()
    )
    if room_cm1 < 0:
        raise ConfigError(
            f"The laser cannot reach {wavenumber_cm1:g} cm⁻¹; its chips cover "
            f"{describe_chips(chips_cm1)}. Change range_cm1 or bands_cm1 under [microscope]."
        )
    return chip


def reached(lines_cm1: Iterable[float], chips_cm1: Chips) -> tuple[float, ...]:
    spans = chips_cm1.values()
    return tuple(line for line in lines_cm1 if any(low <= line <= high for low, high in spans))


def require_in_range(chips_cm1: Chips, wavenumber_cm1: float, chip: int) -> None:
    if chip not in chips_cm1 or not chips_cm1[chip][0] <= wavenumber_cm1 <= chips_cm1[chip][1]:
        raise DeviceError(
            f"The laser cannot reach {wavenumber_cm1:g} cm⁻¹ with chip {chip}. "
            f"Choose bands within its chips: {describe_chips(chips_cm1)}."
        )


def describe_chips(chips_cm1: Chips) -> str:
    return ", ".join(f"{low:g}–{high:g}" for low, high in sorted(chips_cm1.values())) + " cm⁻¹"
