"""Recording where a classifier's examples came from, and holding other examples against that."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest

import numpy as np

from kayser.analysis.classifying.provenance import Provenance
from kayser.analysis.training.data.spellings import identity
from kayser.analysis.training.sampling.examples import Examples


def provenance(examples: Examples) -> Provenance:
    sizes_um = [size for site in examples.sites for size in site.image.pixel_size_um or ()]
    return Provenance(
        instruments=_distinct(origin.instrument for origin in examples.origins),
        modes=_distinct(origin.mode for origin in examples.origins),
        pixel_size_um=float(np.median(sizes_um)) if examples.patches and sizes_um else None,
        knows_patients=examples.named("patient"),
    ).with_patients(sign for _, signs in _signs(examples, kept=True) for sign in signs)


def seen_patients(known: Provenance, examples: Examples) -> tuple[str, ...]:
    seen = cache(known.has_seen)
    return _distinct(name for name, signs in _signs(examples, kept=False) if any(map(seen, signs)))


def marks(known: Provenance, examples: Examples) -> tuple[str, ...]:
    made = dict.fromkeys(
        (origin.instrument, origin.mode, site.image.pixel_size_um if site else None)
        for origin, site in zip_longest(examples.origins, examples.sites)
    )
    return _distinct(mark for each in made for mark in known.marks(*each))


def _signs(examples: Examples, kept: bool) -> Iterator[tuple[str, list[str]]]:
    """For each core, whose it is, and the signs that are `kept` of it, or else looked for.

    They are its patient's name and its data. A whole image and any of its cores know each other.
    """
    for origin, site in zip_longest(examples.origins, examples.sites):
        signs = [identity(origin.patient)] if origin.patient else []
        if site and site.digest:
            if kept:
                parts = [site.place or "all", "some"]
            else:
                parts = [site.place, "all"] if site.place else ["some"]
            signs += [f"{site.digest} {part}" for part in parts]
        yield origin.whose, signs or ([] if site else [examples.table_digest])


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
