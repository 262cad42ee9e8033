"""What an export says about itself.

An anonymous one is built from the fields that cannot name a person, and not by striking out those
that do: a file's name, a path or a note may hold a name that no sheet knows of.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from kayser.analysis.exports.cube import Cube
from kayser.analysis.exports.layers import Layer
from kayser.analysis.exports.origins import Core, Origin
from kayser.analysis.exports.part import SIGNATURE
from kayser.analysis.exports.picks import Pick
from kayser.analysis.recipe import Recipe, without_files
from kayser.errors import KayserError
from kayser.files.own_export import EXPORT_FORMAT, EXPORT_VERSION
from kayser.files.runs.records import now
from kayser.tile import Window

_SHORTEST_TELLING_ID = 3  # "1" or "B2" in a name is seldom a patient


def provenance_of(
    picked: Pick,
    window: Window,
    pixel_size_um: tuple[float, float] | None,
    cube: Cube | None,
    layers: Sequence[Layer],
    anonymous: bool,
) -> dict[str, Any]:
    origin = picked.origin
    notes = notes_of(origin, cube)
    said = {
        "credit": SIGNATURE,
        "format": EXPORT_FORMAT,
        "version": EXPORT_VERSION,
        "exported": now().isoformat(timespec="seconds"),
        "name": picked.name,
        "anonymous": anonymous,
        "geometry": msgspec.to_builtins(window) | {"pixel_size_um": pixel_size_um},
        "source": None if anonymous else _source(origin, cube),
        "notes": [f"Notes left out: {len(notes)}."] if anonymous and notes else notes,
        "spectra": cube and _spectra(cube, anonymous),
        "maps": list(map(_map, layers)),
        "analysis": _analysis(origin, anonymous) if layers or (cube and cube.program) else None,
        "cores": [_core(c, anonymous) for c in ([picked.core] if picked.core else origin.cores)],
    }
    return {key: value for key, value in said.items() if value not in (None, [])}


def notes_of(origin: Origin, cube: Cube | None) -> list[str]:
    notes = list(cube.image.region.notes if cube else ())
    if results := origin.results:
        notes += results.summary["regions"][origin.name]["notes"]
        if results.identities and results.identities.withheld:
            notes.append(f"Identities are withheld. {results.identities.withheld}")
    return list(dict.fromkeys(notes))


def require_nameless(texts: Iterable[str], origins: Sequence[Origin], remedy: str) -> None:
    """Refuse text that an anonymous export has to keep, if it names a patient on the sheet."""
    sheets = {id(i): i.sheet for o in origins if o.results and (i := o.results.identities)}
    patients = {words_in(entry.patient) for sheet in sheets.values() for entry in sheet.entries}
    telling = [words for words in patients if len(words.replace(" ", "")) >= _SHORTEST_TELLING_ID]
    if any(patient in words for words in map(words_in, texts) for patient in telling):
        raise KayserError(f"That would not be anonymous: {remedy}.")


def words_in(text: str) -> str:
    """Runs of letters and of digits, with a space on each side, so that P-017 is found in p017."""
    runs = re.findall(r"\d+|[^\W\d_]+", text.casefold())
    return f" {' '.join(runs)} "


def _source(origin: Origin, cube: Cube | None) -> dict[str, Any]:
    image = cube.image if cube else origin.given
    source = image.source if image else origin.recorded_source()
    said: dict[str, Any] = {"image": origin.name}
    if source:
        said |= {"path": source.path, "reading": source.reading}
    if origin.results:
        said["results"] = str(origin.results.maps.resolve().parent)
    return said


def _spectra(cube: Cube, anonymous: bool) -> dict[str, Any]:
    region = cube.image.region
    said = {
        "kind": cube.kind,
        "measured_as": str(region.signal),
        "transform": msgspec.to_builtins(region.transform),
        "instrument": "" if anonymous else region.instrument,
        "mode": region.mode,
    }
    return {key: value for key, value in said.items() if value}


def _map(layer: Layer) -> dict[str, Any]:
    legend = [msgspec.structs.astuple(category) for category in layer.legend]
    said = {"name": layer.name, "unit": layer.unit, "legend": legend}
    return {key: value for key, value in said.items() if value}


def _analysis(origin: Origin, anonymous: bool) -> dict[str, Any]:
    assert origin.results is not None
    summary = origin.results.summary
    region = summary["regions"][origin.name]
    recipe, marks = summary["recipe"], region.get("classified", {}).get("marks", [])
    if anonymous:
        plain = msgspec.to_builtins(without_files(msgspec.convert(recipe, Recipe)))
        recipe = {key: plain[key] for key in ("steps", "clustering")}
        marks = [mark.partition(":")[0] for mark in marks]
    said = {"recipe": recipe, "versions": summary["versions"]}
    if classifier := summary.get("classifier"):
        keys = ["network_xxh3", *([] if anonymous else ["method", "recipe"])]
        said["classifier"] = {key: classifier.get(key) for key in keys} | {"marks": marks}
    return said if anonymous else said | {"fit": region.get("fit", summary["fit"])}


def _core(core: Core, anonymous: bool) -> dict[str, Any]:
    said = {
        "place": core.place,
        "window": msgspec.structs.astuple(core.window),
        "scanned_share": core.scanned_share,
    }
    if core.doubts:
        said["doubts"] = len(core.doubts) if anonymous else core.doubts
    if entry := core.entry:
        said["position"] = entry.name
        if not anonymous:
            said |= {
                "patient": entry.patient,
                "label": entry.label,
                "sheet": [*entry.extra.items()],
            }
    return said
