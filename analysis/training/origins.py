"""Recording where a classifier's examples came from, and holding other examples against that."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest

import numpy as np

from kayser.analysis.provenance import Provenance
from kayser.analysis.training.examples import Examples
from kayser.analysis.training.spellings import identity


def provenance(examples: Examples) -> Provenance:
    sizes_um = [size for site in examples.sites for size in site.image.pixel_size_um or ()]
    return Provenance(
        instruments=_distinct(origin.instrument for origin in examples.origins),
        modes=_distinct(origin.mode for origin in examples.origins),
        pixel_size_um=float(np.median(sizes_um)) if examples.patches and sizes_um else None,
    ).with_patients(sign for _, signs in _signs(examples) for sign in signs)


def seen_patients(known: Provenance, examples: Examples) -> tuple[str, ...]:
    seen = cache(known.has_seen)
    return _distinct(name for name, signs in _signs(examples) if any(map(seen, signs)))


def marks(known: Provenance, examples: Examples) -> tuple[str, ...]:
    sizes_um = [site.image.pixel_size_um for site in examples.sites] or [None] * len(
        examples.origins
    )
    made = {
        (o.instrument, o.mode, size): None
        for o, size in zip(examples.origins, sizes_um, strict=True)
    }
    return _distinct(mark for each in made for mark in known.marks(*each))


def _signs(examples: Examples) -> Iterator[tuple[str, list[str]]]:
    """For each core, whose it is, and what it is known by: its patient's name, and its own data."""
    for origin, site in zip_longest(examples.origins, examples.sites):
        signs = [identity(origin.patient)] if origin.patient else []
        if site:
            signs.append(f"{site.digest} {site.window.top} {site.window.left}")
        yield origin.whose, signs or [examples.table_digest]


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
