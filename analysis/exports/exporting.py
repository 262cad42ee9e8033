"""Handing an image, a run or results to other programs."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kayser.analysis.compute.threads import single_threaded_blas
from kayser.analysis.exports.contents import Contents
from kayser.analysis.exports.destination import require_fit_place, require_free, write_manifest
from kayser.analysis.exports.formats import CSV, format_of
from kayser.analysis.exports.origins import origins_of
from kayser.analysis.exports.picks import pick
from kayser.analysis.exports.provenance import require_nameless, words_in
from kayser.analysis.exports.staging import staged
from kayser.analysis.exports.table import SPREADSHEET_ROWS
from kayser.errors import KayserError
from kayser.image import Image

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Exported:
    files: list[Path]
    folder: Path | None  # that holds them, where each image or core has its own
    contents: list[str]  # a phrase for each image or core
    notes: list[str]  # what was assumed, or left out


def export(
    source: PathLike | Image,
    output: PathLike,
    *,
    spectra: str | None = None,
    maps: str | Sequence[str] = (),
    bands_cm1: Sequence[float] = (),
    cores: str | Sequence[str] = (),
    image: str | None = None,
    results: PathLike | None = None,
    anonymous: bool = False,
    overwrite: bool = False,
    progress: Callable[[float], None] = lambda done: None,
    **reading: Any,
) -> Exported:
    """Write an image, a run or a folder of results in the format that `output`'s extension names.

    `spectra` is "raw" for absorbance, "corrected" for what the analysis made of it, or "none".
    `maps` and `cores` are names, or "all"; `image` is one of several that were analysed together.
    Several cores or images go into a folder named as `output`, or into one HDF5 file. `results`
    gives an image the folder in which its results were saved. `reading` is for `kayser.open`.

    Nothing appears until all is written. Only an earlier export is replaced, and with `overwrite`.
    """
    output = Path(output).expanduser()
    kind, maps, cores = format_of(output), _names(maps), _names(cores)
    contents = Contents(kind, spectra, maps, bands_cm1, anonymous)
    require_fit_place(output)
    if isinstance(source, Image) and reading:
        raise KayserError(f"The image is open already. Give {min(reading)} to kayser.open.")
    given = source if isinstance(source, Image) else Path(source).expanduser()
    origins = origins_of(given, None if results is None else Path(results).expanduser(), reading)
    picks = pick(origins, image, cores, anonymous)
    if anonymous:
        require_nameless([output.name], origins, "the output is named for a patient. Rename it")
        if any(words_in(origin.name) in words_in(output.name) for origin in origins):
            contents.note("The output is named as the input is. See that this names nobody.")

    suffix, folder = kind.suffix_of(output), None
    if (len(picks) > 1 or "all" in cores) and not kind.holds_parts:
        folder = output.with_name(output.name.removesuffix(suffix))
    outputs = [folder / f"{each.name}{suffix}" if folder else output for each in picks]
    targets = [folder] if folder else kind.files(output)

    def check() -> None:
        if folder is None and output.is_dir():
            raise KayserError(f"{output} is a folder. Choose another name.")
        require_free(targets, kind, lambda: (f for o in origins for f in o.files()), overwrite)

    phrases = []
    with staged(targets) as stage, single_threaded_blas():
        check()
        for index, (picked, path) in enumerate(zip(picks, outputs, strict=True)):
            (draft := stage.new / path.relative_to(output.parent)).parent.mkdir(exist_ok=True)
            with contents.part(picked, partial(_report, progress, index, len(picks))) as part:
                kind.write(part, draft)
            phrases.append(part.contents)
            progress((index + 1) / len(picks))
            if kind is CSV and part.window.pixels >= SPREADSHEET_ROWS:
                contents.note("The table has more lines than a spreadsheet can show.")
        if folder:
            write_manifest(stage.new / folder.name)
        check()  # again, since that may have been an hour ago
        stage.commit([target.name for target in targets])
    files = [file for path in dict.fromkeys(outputs) for file in kind.files(path)[::-1]]
    return Exported(files, folder, phrases, list(contents.notes))


def _names(given: str | Sequence[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    return [name.strip().lower() for text in texts for name in text.split(",") if name.strip()]


def _report(progress: Callable[[float], None], index: int, count: int, done: float) -> None:
    progress((index + done) / count)
