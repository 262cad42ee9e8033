"""Which of an input's images and cores are asked for, and what each is to be called."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kayser.analysis.exports.origins import Core, Origin
from kayser.errors import FormatError, KayserError, listed
from kayser.files.durable import safe_name


@dataclass(frozen=True)
class Pick:
    """An image, or one of its cores, and what it is to be called."""

    name: str
    origin: Origin
    core: Core | None = None


def pick(
    origins: Sequence[Origin], image: str | None, cores: Sequence[str], anonymous: bool
) -> list[Pick]:
    named = {f"image-{n}" if anonymous else each.name: each for n, each in enumerate(origins, 1)}
    if image is not None:
        named = {key: each for key, each in named.items() if each.name == safe_name(image)}
        if not named:
            raise KayserError(f"There is no image {image!r}. {_choices(o.name for o in origins)}")
    if not cores:
        return [Pick(name, origin) for name, origin in named.items()]
    held = [(name, origin, core) for name, origin in named.items() for core in origin.cores]
    if not held:
        raise KayserError(
            "No cores have been located here. Name an array's finished run, or its results from "
            "'kayser analyze --sheet'."
        )
    for wanted in cores:
        if not any(_is_called(wanted, origin, core) for _, origin, core in held):
            names = (" or ".join([c.place, *([c.entry.name] if c.entry else [])]) for *_, c in held)
            raise KayserError(f"There is no core {wanted!r}. {_choices(names)}")
    uses = Counter(core.place for *_, core in held)
    return [
        Pick(core.place if max(uses.values()) == 1 else f"{name}-{core.place}", origin, core)
        for name, origin, core in held
        if any(_is_called(wanted, origin, core) for wanted in cores)
    ]


def _is_called(wanted: str, origin: Origin, core: Core) -> bool:
    if wanted.strip().lower() in ("all", core.place):
        return True
    if core.entry and origin.results and origin.results.identities:
        with suppress(FormatError):
            return origin.results.identities.sheet.entry_named(wanted) == core.entry
    return False


def _choices(names: Iterable[str]) -> str:
    return f"There are {listed(dict.fromkeys(names), 12)}."
