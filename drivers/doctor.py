"""Trying each device of a configuration, without moving or emitting."""

from contextlib import ExitStack, closing
from typing import Any

from kayser.drivers.check import Check
from kayser.drivers.config import Config
from kayser.drivers.instrument import assemble, open_device
from kayser.drivers.registry import Kind
from kayser.drivers.safe import claim_instrument
from kayser.errors import KayserError, explain


def examine(config: Config) -> list[Check]:
    """One check for each device, whatever the others do, and one that they suit each other."""
    checks: list[Check] = []
    devices: dict[Kind, Any] = {}
    # Opening a laser turns it off, which must not happen to a scan that is going on.
    with claim_instrument(config.table("stage")), ExitStack() as stack:
        for kind in config.microscope.devices:
            try:
                device = stack.enter_context(closing(open_device(config, kind)))
                checks.append(Check(kind, True, device.identify()))
                devices[kind] = device
            except (KayserError, OSError) as error:
                checks.append(Check(kind, False, explain(error)))
        if devices.keys() >= set(config.microscope.devices) - {"stage"}:
            try:
                rows, columns = assemble(config.microscope, devices).shape
                checks.append(Check("microscope", True, f"fields of {rows} × {columns} pixels"))
            except KayserError as error:
                checks.append(Check("microscope", False, explain(error)))
    return checks
