"""The commands that work on finished files, each with small inputs of its own."""

from contextlib import ExitStack, contextmanager

import numpy as np
from cohort_support import COARSE_AXIS, patient_table
from scenes import Scene
from support import AXIS, envi_files, simulated_section, write_files

# Each writes into OUT. Giving it again with the second part as well replaces what it wrote.
COMMANDS = {
    "analyze": ("analyze IN/a.hdr --out OUT", "--clusters 3"),
    "cohort": ("analyze IN/a.hdr IN/b.hdr --out OUT", "--clusters 3"),
    "export envi": ("export IN/a.hdr OUT/a.hdr --overwrite", "--spectra corrected"),
    "export hdf5": ("export IN/a.hdr OUT/a.h5 --overwrite", "--spectra corrected"),
    "export csv": ("export IN/a.hdr OUT/a.csv --overwrite", "--spectra corrected"),
    "train": (
        "train IN/table.csv --method lda --label what --group who --folds 2 --out OUT/m.kayser",
        "--folds 3",
    ),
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
        words = " ".join(COMMANDS[name][: 1 + variant]).split()
        words = (word.replace("IN/", f"{inputs}/").replace("OUT", str(out)) for word in words)
        return scene.kayser(*words, **environment)

    with ExitStack() as stack:
        scene = Scene(folder, None, stack)
        scene.command = command
        yield scene
