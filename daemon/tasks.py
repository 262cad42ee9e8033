"""What the daemon and its analysis process say to each other. Tiles travel as numbers, not data."""

import msgspec

from kayser.analysis.recipe import Recipe
from kayser.image import Region
from kayser.protocol.keys import KeyPair
from kayser.protocol.messages import MapUpdate


class Briefing(msgspec.Struct, frozen=True):
    """Given on standard input, where other users cannot read the key."""

    endpoint: str
    server_key: str
    keys: KeyPair
    recipe: Recipe
    model: bytes = b""  # a model file: clusters replace the recipe, and a classifier adds to it


class MapTile(msgspec.Struct, frozen=True, tag=True):
    """Bring a run's live map up to date."""

    run: str
    region: Region
    add: int | None
    remove: tuple[int, ...]
    recolour: bool


class FinalPass(msgspec.Struct, frozen=True, tag=True):
    run: str
    tiles: tuple[int, ...]


class Working(msgspec.Struct, frozen=True, tag=True):
    """A sign of life, and anything there is to publish."""

    update: MapUpdate | None = None


class Done(msgspec.Struct, frozen=True, tag=True):
    """The task has ended; or, as the first message, the process is ready."""

    update: MapUpdate | None = None
    error: str | None = None
    unread: tuple[int, ...] = ()  # tiles that the final pass could not read


Task = MapTile | FinalPass
Reply = Working | Done
