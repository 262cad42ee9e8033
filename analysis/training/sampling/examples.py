"""The labelled spectra that stand for a cohort, as measured: nothing is learned from them yet."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from xxhash import xxh3_64_hexdigest

from kayser.analysis.classifying.network import Floats
from kayser.analysis.compute.blocks import map_spectra
from kayser.analysis.preprocessing.program import Program
from kayser.analysis.preprocessing.resampling import on_axis
from kayser.analysis.training.data.labelled import Origin, SpectraTable
from kayser.analysis.training.learners.lesson import Numbers
from kayser.axis import Axis
from kayser.image import Image
from kayser.tile import Window


@dataclass(frozen=True)
class Site:
    """Where a core lies."""

    image: Image
    window: Window
    digest: str  # of a little of the image's data, to know it again under another name
    place: str = ""  # in an array, such as r1c3


@dataclass(frozen=True)
class Extras:
    """Unlabelled spectra for the steps that learn, each with the core beside which it lay."""

    rows: Numbers = field(default_factory=lambda: np.empty(0, np.intp))
    core: Numbers = field(default_factory=lambda: np.empty(0, np.intp))

    def of(self, cores: Numbers) -> Numbers:
        return self.rows[np.isin(self.core, cores)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples:
    wavenumber: Axis
    spectra: Floats  # absorbance; NaN where a patch leaves the scanned area
    classes: tuple[str, ...]

    # One entry for each example.
    rows: Numbers  # of `spectra`
    labels: Numbers
    core: Numbers
    # Pixels that the tissue test finds foreign, such as saturated ones, are not drawn. So many of
    # them lie in the example's core and class for each pixel that could be.
    foreign: Floats

    # One entry for each core.
    origins: Sequence[Origin]
    sites: Sequence[Site] = ()  # none for a table

    patches: int = 0  # `spectra` begins with so many squares of `side`² pixels, row by row
    side: int = 0
    blank: Extras = field(default_factory=Extras)
    pairs: Extras = field(default_factory=Extras)  # neighbours follow each other
    notes: tuple[str, ...] = ()
    table_digest: str = ""  # of its first spectrum, to know a table again that names nobody

    def named(self, kind: str) -> bool:
        return all(getattr(origin, kind) for origin in self.origins)

    def groups(self, kind: str) -> Numbers:
        """For each core, the number of its patient, slide, day or image. Else it is its own."""
        if kind == "image":
            return numbered(id(site.image) for site in self.sites)
        if kind in ("core", "random"):
            return np.arange(len(self.origins))
        return numbered(getattr(origin, kind) for origin in self.origins)


def numbered(keys: Iterable[Hashable]) -> Numbers:
    """Equal keys get the same number, counted in the order that they first appear."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.intp)


def even_quotas(available: Numbers, total: int) -> Numbers:
    """As many from each as from any other, but for those that have fewer."""
    if available.sum() <= total:
        return available
    rising = np.sort(available)
    levels = (total - np.cumsum(rising) + rising) // np.arange(len(rising), 0, -1)
    return np.asarray(np.minimum(available, max(1, levels[np.argmax(levels < rising)])))


def table_examples(table: SpectraTable, reader: Program, samples: int, seed: int) -> Examples:
    """`reader` passes on the bands that are wanted."""
    stratum = numbered(zip((o.patient for o in table.origins), table.labels, strict=True))
    if stratum.max() >= samples:  # not even one of each patient would fit
        stratum = numbered(table.labels)
    quotas, taken = even_quotas(np.bincount(stratum), samples), Counter[int]()
    chosen = []
    for row in np.random.default_rng(seed).permutation(len(stratum)).tolist():
        taken[stratum[row]] += 1
        if taken[stratum[row]] <= quotas[stratum[row]]:
            chosen.append(row)
    chosen.sort()
    program = on_axis(reader, table.wavenumber, "The table")
    spectra = np.empty((len(chosen), reader.wavenumber.size), np.float32)
    map_spectra(program.run, table.read(np.array(chosen))[:, program.bands], spectra)
    classes, labels = np.unique([table.labels[row] for row in chosen], return_inverse=True)
    origins = [table.origins[row] for row in chosen]
    core = numbered(o if o.patient or o.core else row for row, o in enumerate(origins))
    return Examples(
        wavenumber=reader.wavenumber,
        spectra=spectra,
        classes=tuple(classes.tolist()),
        rows=np.arange(len(chosen)),
        labels=labels,
        core=core,
        foreign=np.zeros(len(chosen), np.float32),
        origins=[origins[first] for first in np.unique(core, return_index=True)[1]],
        notes=table.notes,
        table_digest=xxh3_64_hexdigest(table.read(np.zeros(1, np.intp)).tobytes()),
    )
