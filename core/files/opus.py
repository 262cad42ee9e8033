"""Bruker OPUS files of one spectrum, as an image of one pixel. brukeropus parses their blocks."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from kayser.axis import Axis, ascending, same_axis
from kayser.errors import ConfigError, FormatError
from kayser.image import Image, Region
from kayser.tile import Background, Interferograms, Signal, Window
from kayser.transform import Apodization, Phase, Transform

SIGNATURE = b"\x0a\x0a\xfe\xfe"
MAX_FILE_BYTES = 1 << 26

# Keyed as brukeropus names the blocks. Of two results, the later one has the plain name.
_RESULTS = {
    "a": Signal.ABSORBANCE,
    "logr": Signal.ABSORBANCE,
    "t": Signal.TRANSMITTANCE,
    "r": Signal.TRANSMITTANCE,
}
_SINGLE_BEAMS = ("sm", "rf")
_WINDOWS: dict[str, Apodization] = {
    "BX": "boxcar",
    "TR": "triangular",
    "HG": "happ-genzel",
    "B3": "blackman-harris-3",
    "B4": "blackman-harris-4",
    "NBW": "norton-beer-weak",
    "NBM": "norton-beer-medium",
    "NBS": "norton-beer-strong",
}
_PHASES: dict[str, Phase] = {"ML": "mertz", "PW": "power"}
_HONOURED = {
    "AQM": ("SN", "DN", "SD", "DD"),
    "APF": tuple(_WINDOWS),
    "PHZ": tuple(_PHASES),
    "LFL": (0,),
    "NLI": (0,),
}
_MEANINGS = {
    "AQM": "acquisition mode",
    "APF": "window",
    "PHZ": "phase correction",
    "LFL": "lower folding limit",
    "NLI": "detector non-linearity correction",
}


@dataclass(frozen=True)
class _Piece:
    interferograms: Interferograms
    window = Window(0, 0, 1, 1)

    def load(self, bands: slice) -> Interferograms:
        return self.interferograms


def is_opus(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE


def read_opus(
    path: Path, stated: Signal | None, from_interferograms: bool, background: Path | None
) -> Image:
    """The stored result; or the interferograms, on request or where there is nothing else."""
    file = _parse(path)
    result = next((key for key in _RESULTS if key in file.data_keys), None)
    if from_interferograms or (result is None and {"igsm", "igrf"} <= set(file.data_keys)):
        return _interferogram_image(file, background)
    if (key := result or next((k for k in _SINGLE_BEAMS if k in file.data_keys), None)) is None:
        raise FormatError(
            f"{path} holds no absorbance, transmittance or reflectance. If it holds a sample's "
            "interferogram, give --background."
        )
    block = getattr(file, key)
    image = Image.from_array(
        block.y[None, None], _axis(block, path), signal=stated or _RESULTS.get(key, "absorbance"),
        name=path.name,
    ).made_on("Bruker", None)  # fmt: skip
    if result is None:
        return replace(
            image, region=msgspec.structs.replace(image.region, signal=Signal.SINGLE_BEAM)
        )
    return image


def _parse(path: Path) -> Any:
    import brukeropus

    if not is_opus(path):
        raise FormatError(f"{path} is not an OPUS file.")
    size = path.stat().st_size
    unsupported = FormatError(
        f"{path} is an OPUS series or map, and Kayser reads only single spectra from OPUS. "
        "Export it from OPUS as ENVI."
    )
    if size > MAX_FILE_BYTES:
        raise unsupported
    try:
        with np.errstate(all="ignore"):
            file = brukeropus.read_opus(str(path))
        whole = all(block["start"] + block["size"] <= size for block in file.directory.toc)
    except Exception:  # brukeropus fails in many ways on a file that is half written
        whole = False
    if not whole or not file.directory.toc:
        raise FormatError(f"{path} is cut short or damaged. Wait until it is written, or copy it.")
    if any(block["type"][5] == 2 and block["type"][3] for block in file.directory.toc):
        raise unsupported
    return file


def _axis(block: Any, path: Path) -> Axis:
    if "dxu" in block.params.keys() and block.params.dxu != "WN":  # noqa: SIM118
        raise FormatError(f"{path} has its axis in {block.params.dxu!r}; Kayser reads only cm-1.")
    return np.asarray(block.x, np.float64)


def _interferogram_image(file: Any, background: Path | None) -> Image:
    path = Path(file.filepath)
    if "igsm" not in file.data_keys:
        raise FormatError(f"{path} holds no interferogram of a sample: OPUS did not save one.")
    blank = _parse(background) if background else file
    blank_key = "igrf" if "igrf" in blank.data_keys or background is None else "igsm"
    if blank_key not in blank.data_keys:
        raise FormatError(
            f"{blank.filepath} holds no interferogram of a background. "
            "Give a file that does with --background."
        )
    sample = _settings(file, "igsm")
    spectrum = next((k for k in (*_RESULTS, *_SINGLE_BEAMS) if k in file.data_keys), None)
    axis = ascending(_axis(getattr(file, spectrum), path), str(path))[0] if spectrum else None
    transform = _transform(file, "igsm", sample, axis)
    # Both get the sample's processing, or their line shapes would not cancel.
    processing = {key: sample[key] for key in ("APF", "PHZ", "PHR", "RES")}
    measured = _settings(blank, blank_key)
    for name in ("HFL", "RES"):
        if not math.isclose(measured[name], sample[name], rel_tol=1e-6):
            raise FormatError(
                f"The background in {blank.filepath} has {name}={measured[name]}, and the sample "
                f"{name}={sample[name]}. Give one that was measured alike with --background."
            )
    reference = _transform(blank, blank_key, measured | processing, transform.wavenumber)
    shared = Background(lambda: getattr(blank, blank_key).y[:, None], reference)
    which = "reference" if blank_key == "igrf" else "sample"
    region = Region(
        path.name, 1, 1, Signal.INTERFEROGRAM,
        tuple((transform.wavenumber if axis is None else axis).tolist()),
        notes=(f"The background is the {which} interferogram of {blank.name}.",) * bool(background),
        transform=transform, instrument="Bruker",
    )  # fmt: skip
    records = Interferograms(file.igsm.y[:, None], transform, shared, np.zeros(1, np.intp))
    return Image(region, [_Piece(records)])


def _settings(file: Any, key: str) -> dict[str, Any]:
    """The parameters of one interferogram. What a reference does not state is as for the sample."""
    groups = (file.params, file.rf_params) if key == "igrf" else (file.params,)
    stated = {name.upper(): group[name] for group in groups for name in group.keys()}  # noqa: SIM118
    settings = {"NLI": 0, "LFL": 0, "PHR": 32.0} | stated
    if missing := {"HFL", "RES", "PKL", *_HONOURED} - settings.keys():
        raise _refusal(file, f"it does not give {', '.join(sorted(missing))}.")
    if not all(isinstance(settings[name], int | float) for name in ("HFL", "RES", "PKL")):
        raise _refusal(file, "its HFL, RES or PKL is not a number.")
    return settings


def _transform(file: Any, key: str, settings: dict[str, Any], axis: Axis | None) -> Transform:
    for name, allowed in _HONOURED.items():
        if settings[name] not in allowed:
            raise _refusal(file, f"its {_MEANINGS[name]} is {name}={settings[name]}.")
    # A file can say forward and backward, yet hold no good backward sweep.
    both = settings["AQM"] in ("SD", "DD") and settings.get("GBW") != 0
    points, zero_path = len(getattr(file, key).y) // (2 if both else 1), settings["PKL"]
    try:
        step_cm = 0.5 / settings["HFL"]
        if axis is None:
            side = max(zero_path, points - 1 - zero_path)
            length = int(settings["ZFF"]) << (side - 1).bit_length()
            ends_cm1 = settings["HFQ"], settings["LFQ"]
        else:
            length = round((axis.size - 1) / (step_cm * float(axis[-1] - axis[0])))
            ends_cm1 = float(axis[0]), float(axis[-1])
        transform = Transform(
            step_cm=step_cm,
            points=points,
            fft_length=length,
            range_cm1=ends_cm1,
            zero_path=zero_path,
            forward_backward=both,
            backward_zero_path=points - 1 - settings["PRL"] if both else None,
            apodization=_WINDOWS[settings["APF"]],
            resolution_cm1=settings["RES"],
            phase=_PHASES[settings["PHZ"]],
            phase_resolution_cm1=settings["PHR"],
        )
    except ConfigError as error:
        raise _refusal(file, str(error)) from None
    except (ArithmeticError, KeyError, TypeError, ValueError):
        raise _refusal(file, "its HFL, PRL, ZFF, HFQ or LFQ is missing or damaged.") from None
    if axis is not None and not same_axis(transform.wavenumber, axis):
        raise _refusal(file, f"its folding limit, HFL={settings['HFL']}, misses the sample's axis.")
    if transform.record_points != len(getattr(file, key).y):
        raise _refusal(file, "its forward and backward sweeps differ in length.")
    return transform


def _refusal(file: Any, what: str) -> FormatError:
    return FormatError(
        f"Kayser cannot transform the interferograms of {file.filepath} as OPUS would: {what} "
        "Use the spectrum that OPUS stored."
    )
