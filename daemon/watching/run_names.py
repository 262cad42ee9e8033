"""An acquisition's run folder is named after its path, so a restart finds it again."""

from pathlib import Path

import xxhash

from kayser.files.durable import safe_name


def first_run(place: Path, watched: Path, out: Path) -> Path:
    name = safe_name(str(place.relative_to(watched)))
    return out / f"{name}-{xxhash.xxh3_64_hexdigest(bytes(place))[:8]}"


def latest_run(first: Path) -> Path:
    """Later slides under the same name have ``-2``, ``-3`` … after the first one's."""
    later = [
        path
        for path in first.parent.glob(f"{first.name}-*")
        if path.name[len(first.name) + 1 :].isdecimal()
    ]
    return max(later, key=lambda path: (len(path.name), path.name), default=first)
