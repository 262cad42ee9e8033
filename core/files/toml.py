"""The TOML files that users write."""

import re
import tomllib
import unicodedata
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from kayser.errors import FormatError

MAX_TOML_BYTES = 1 << 20
MAX_KEY_PARTS = 16  # tomllib's memory grows with their square

_KEY_PART = r"""(?:[A-Za-z0-9_-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MAX_KEY_PARTS}}}")


def read_toml_text(path: Path) -> str:
    if path.stat().st_size > MAX_TOML_BYTES:
        raise FormatError(
            f"{path} is over the limit of {MAX_TOML_BYTES:,} bytes for a TOML file. Check that it "
            "is the file that you mean."
        )
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise FormatError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def parse_toml(text: str, source: object) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise FormatError(
            f"{source} has a key over the limit of {MAX_KEY_PARTS} dotted parts. Check that it is "
            "the file that you mean."
        )
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        remedy = _remedy(str(error), text)
        raise FormatError(f"{source} is not valid TOML: {error}.{remedy}") from None
    except (RecursionError, ValueError):
        raise FormatError(
            f"{source} has hundreds of nested brackets, or a number of thousands of digits. Check "
            "that it is the file that you mean."
        ) from None


def _remedy(error: str, text: str) -> str:
    if "\\" in error or "hex value" in error:
        return " Put a Windows path in 'single quotes'."
    place = re.search(r"at line (\d+), column (\d+)", error)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if rest[:1] > "\x7f":  # from a word processor or a web page, and hard to see
        return f" There is a {unicodedata.name(rest[0], 'symbol').lower()} there; type a plain one."
    if re.match(r",\d", rest):
        return " Write numbers with a decimal point."
    return (
        " Put text in quotes." if error.startswith("Invalid value") and rest[:1].isalpha() else ""
    )


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_toml_text(path), path)


def toml_text(struct: msgspec.Struct) -> str:
    def settled(value: Any) -> Any:  # TOML has no null
        if isinstance(value, dict):
            return {key: settled(item) for key, item in value.items() if item is not None}
        return list(map(settled, value)) if isinstance(value, list | tuple) else value

    tree = msgspec.to_builtins(struct, builtin_types=[datetime])
    return msgspec.toml.encode(settled(tree)).decode()


def cause_of(error: Exception) -> str:
    """A message of msgspec's as a clause, with each key spelt as it is in the file."""
    return str(error).replace("`$.", "`").rstrip(".")


def allowed_at(kind: type[msgspec.Struct], cause: str) -> str:
    """The keys or the choices that may stand where `cause` points, as a sentence, or nothing."""
    found: Any = inspect.type_info(kind)
    place = re.search(r" - at `(.*)`$", cause)
    for key in place[1].split(".") if place else ():
        found = {field.name: field.type for field in getattr(found, "fields", ())}.get(key)
        found = getattr(found, "types", [found])[0]  # the first of a union, as None comes last
    if isinstance(found, inspect.StructType):
        return f"The keys there are {', '.join(field.name for field in found.fields)}."
    if isinstance(found, inspect.LiteralType):
        return f"The choices are {', '.join(map(str, found.values))}."
    return ""
