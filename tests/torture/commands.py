"""The commands that work on finished files, each with small inputs of its own."""

from contextlib import ExitStack, contextmanager

import numpy as np
from cohort_support import COARSE_AXIS, patient_table
from scenes import Scene
from support import AXIS, envi_files, simulated_section, write_files

_TRAIN = "train IN/table.csv --method lda --label what --group who"
# Each writes into OUT. With its second value for {}, it replaces what it wrote with its first.
COMMANDS = {
    "analyze": ("analyze IN/a.hdr --out OUT --clusters {}", 2, 3),
    "cohort": ("analyze IN/a.hdr IN/b.hdr --out OUT --clusters {}", 2, 3),
    "export envi": ("export IN/{}.hdr OUT/a.hdr --overwrite", "a", "b"),
    "export hdf5": ("export IN/{}.hdr OUT/a.h5 --overwrite", "a", "b"),
    "export csv": ("export IN/{}.hdr OUT/a.csv --overwrite", "a", "b"),
    "train": (_TRAIN + " --out OUT/m.kayser --folds {}", 2, 3),
}


@contextmanager
def offline(folder, name, out):
    """A scene whose `.command()` runs one of the above, and `.command(True)` its variant."""
    inputs = folder / "inputs"
    for seed, image in enumerate("ab"):
        write_files(inputs, envi_files(simulated_section(16, 24, seed)[0], AXIS, image))
    table = patient_table(0.6)
    rows = zip(table.origins, table.labels, table.read(np.arange(len(table.labels))), strict=True)
    lines = [["who", "what", *COARSE_AXIS], *([o.patient, label, *s] for o, label, s in rows)]
    (inputs / "table.csv").write_text("\n".join(",".join(map(str, line)) for line in lines))

    def command(variant=False, **environment):
        line, *values = COMMANDS[name]
        words = line.format(values[variant]).split()
        words = (word.replace("IN/", f"{inputs}/").replace("OUT", str(out)) for word in words)
        return scene.kayser(*words, **environment)

    with ExitStack() as stack:
        scene = Scene(folder, None, stack)
        scene.command = command
        yield scene
