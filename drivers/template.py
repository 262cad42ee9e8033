"""The commented configuration that ``kayser init`` writes, made from the settings' own types."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import msgspec
import msgspec.inspect

from kayser.drivers.config import MicroscopeSettings
from kayser.drivers.registry import Kind, driver_class

MICROSCOPES = {str(kind.__struct_config__.tag): kind for kind in get_args(MicroscopeSettings)}
_USUAL_DRIVERS: dict[Kind, str] = {
    "stage": "prior",
    "camera": "genicam",
    "laser": "mircat",
    "spectrometer": "opus",
}
_PREFACE = """\
# A Kayser instrument. The values that are set here are examples: make them your own.
# Lines that are commented out show defaults. `kayser doctor` tries each device.
"""


def config_template(microscope: str, drivers: Mapping[Kind, str]) -> str:
    settings = MICROSCOPES[microscope]
    lines = [_PREFACE, "[microscope]", _assignment("kind", microscope), *_fields(settings)]
    for kind in settings.devices:
        name = drivers.get(kind, _USUAL_DRIVERS[kind]).lower()
        lines += ["", f"[{kind}]", _assignment("driver", name), *_fields(driver_class(kind, name))]
    return "\n".join(lines) + "\n"


def _fields(settings: type[msgspec.Struct]) -> Iterator[str]:
    described = msgspec.inspect.type_info(settings)
    assert isinstance(described, msgspec.inspect.StructType)
    for field in sorted(described.fields, key=lambda field: not field.required):
        if field.name == "driver":
            continue
        kind = field.type
        extra: dict[str, Any] = {}
        if isinstance(kind, msgspec.inspect.Metadata):
            extra = kind.extra_json_schema or {}
            kind = kind.type
        comment = str(extra.get("description", field.name)).rstrip(".")
        if isinstance(kind, msgspec.inspect.LiteralType):
            comment += f". One of: {', '.join(map(str, kind.values))}"
        yield ""
        yield textwrap.fill(f"{comment}.", 96, initial_indent="# ", subsequent_indent="# ")
        example = next(iter(extra.get("examples", ())), None)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if field.required:
            yield _assignment(field.name, example)
        else:
            yield "# " + _assignment(field.name, example if default is None else default)


def _assignment(name: str, value: object) -> str:
    """JSON spells numbers, truth values, text and lists as TOML does."""
    text = (
        "" if value is None else msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    )
    return f"{name} = {text}".rstrip()
