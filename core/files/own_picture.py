"""A preview replaces an earlier one of its kind, and no other file."""

from pathlib import Path

from kayser.errors import KayserError

_METADATA_BYTES = 4096


def require_own_png(path: Path, mark: str) -> None:
    """`mark` is what such a preview has in its metadata."""
    if path.suffix.lower() != ".png":
        raise KayserError(f"The picture is a PNG, so {path} must end in .png.")
    if path.exists():
        with path.open("rb") as file:
            if mark.encode() not in file.read(_METADATA_BYTES):
                raise KayserError(
                    f"{path} is in the way, and is left as it is. Choose another name."
                )
