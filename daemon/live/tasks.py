"""What the daemon and its analysis process say to each other. Tiles travel as numbers, not data."""

import msgspec

from kayser.analysis.model import Classification, Method, Model, recipe_of
from kayser.analysis.model_file import model_bytes, model_from_bytes
from kayser.analysis.recipe import Recipe
from kayser.image import Region
from kayser.protocol.messages import MapUpdate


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
    unwritable: bool = False  # the error is a disk's, and may pass


Task = MapTile | FinalPass
Reply = Working | Done


class _Method(msgspec.Struct, frozen=True):
    recipe: Recipe
    model: bytes = b""  # a model file: clusters replace the recipe, and a classifier adds to it


def method_bytes(method: Method) -> bytes:
    model = model_bytes(method) if isinstance(method, Model) else b""
    if isinstance(method, Classification):
        from kayser.analysis.classifying.classifier_file import (
            classifier_bytes,  # it imports onnxruntime
        )

        model = classifier_bytes(method.classifier)
    return msgspec.json.encode(_Method(recipe_of(method), model))


def method_from_bytes(content: bytes) -> Method:
    sent = msgspec.json.decode(content, type=_Method)
    if not sent.model:
        return sent.recipe
    model = model_from_bytes(sent.model)
    return model if isinstance(model, Model) else Classification(model, sent.recipe)
