"""The TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from kayser.errors import FormatError

MAX_TOML_BYTES = 1 << 20


def read_toml_text(path: Path) -> str:
    if path.stat().st_size > MAX_TOML_BYTES:
        raise FormatError(f"{path} is over the limit of {MAX_TOML_BYTES:,} bytes for a TOML file.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_toml(text: str, source: object) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        escapes = "\\" in str(error) or "hex value" in str(error)
        remedy = " Put a Windows path in 'single quotes'." if escapes else ""
        raise FormatError(f"{source} is not valid TOML: {error}.{remedy}") from None


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_toml_text(path), path)
