"""The interferograms of one OPUS spectrum, and the transform that OPUS would give them."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kayser.axis import Axis, same_axis
from kayser.errors import ConfigError, FormatError
from kayser.files.pieces import DecodedPiece
from kayser.files.vendor_image import VendorImage
from kayser.files.vendors.opus import RESULTS, SINGLE_BEAMS
from kayser.files.vendors.opus_blocks import OpusFile, read_blocks
from kayser.image import Region
from kayser.tile import Background, Interferograms, Signal, Window
from kayser.transform import Apodization, Phase, Transform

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


def has_only_interferograms(file: OpusFile) -> bool:
    has_result = file.series or file.blocks.keys() & RESULTS.keys()
    return not has_result and {"igsm", "igrf"} <= file.blocks.keys()


def read_opus_interferograms(file: OpusFile, background: Path | None) -> VendorImage:
    path = file.path
    if file.series:
        raise FormatError(f"{path} is a series or map, of which Kayser reads only the spectra.")
    if "igsm" not in file.blocks:
        raise FormatError(f"{path} holds no interferogram of a sample: OPUS did not save one.")
    blank = read_blocks(background) if background else file
    blank_key = "igrf" if "igrf" in blank.blocks or background is None else "igsm"
    if blank_key not in blank.blocks:
        raise FormatError(
            f"{blank.path} holds no interferogram of a background. "
            "Give a file that does with --background."
        )
    sample = _settings(file, "igsm")
    spectrum = next((k for k in (*RESULTS, *SINGLE_BEAMS) if k in file.blocks), None)
    axis = file.blocks[spectrum].axis(None)[0] if spectrum else None
    transform = _transform(file, "igsm", sample, axis)
    # Both get the sample's processing, or their line shapes would not cancel.
    processing = {key: sample[key] for key in ("APF", "PHZ", "PHR", "RES")}
    measured = _settings(blank, blank_key)
    for name in ("HFL", "RES"):
        if not math.isclose(measured[name], sample[name], rel_tol=1e-6):
            raise FormatError(
                f"The background in {blank.path} has {name}={measured[name]}, and the sample "
                f"{name}={sample[name]}. Give one that was measured alike with --background."
            )
    reference = _transform(blank, blank_key, measured | processing, transform.wavenumber)
    shared = Background(
        partial(blank.blocks[blank_key].spectrum().read_pixels, 0, 1, slice(None)), reference
    )
    which = "reference" if blank_key == "igrf" else "sample"
    note = f"The background is the {which} interferogram of {blank.path.name}."
    region = Region(
        path.name, 1, 1, Signal.INTERFEROGRAM,
        tuple((transform.wavenumber if axis is None else axis).tolist()),
        notes=(note,) * bool(background),
        transform=transform, instrument="Bruker",
    )  # fmt: skip
    values = file.blocks["igsm"].spectrum().read_pixels(0, 1, slice(None))
    records = Interferograms(values, transform, shared, np.zeros(1, np.intp))
    return VendorImage(region, [DecodedPiece(Window(0, 0, 1, 1), lambda bands: records, {})])


def _settings(file: OpusFile, key: str) -> dict[str, Any]:
    """The parameters of one interferogram. What a reference does not state is as for the sample."""
    stated = file.settings | (file.reference_settings if key == "igrf" else {})
    settings = {"NLI": 0, "LFL": 0, "PHR": 32.0} | stated
    if missing := {"HFL", "RES", "PKL", *_HONOURED} - settings.keys():
        raise _refusal(file, f"it does not give {', '.join(sorted(missing))}.")
    if not all(isinstance(settings[name], int | float) for name in ("HFL", "RES", "PKL")):
        raise _refusal(file, "its HFL, RES or PKL is not a number.")
    return settings


def _transform(file: OpusFile, key: str, settings: dict[str, Any], axis: Axis | None) -> Transform:
    for name, allowed in _HONOURED.items():
        if settings[name] not in allowed:
            raise _refusal(file, f"its {_MEANINGS[name]} is {name}={settings[name]}.")
    # A file can say forward and backward, yet hold no good backward sweep.
    both = settings["AQM"] in ("SD", "DD") and settings.get("GBW") != 0
    points, zero_path = file.blocks[key].spectrum().bands // (2 if both else 1), settings["PKL"]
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
    if transform.record_points != file.blocks[key].spectrum().bands:
        raise _refusal(file, "its forward and backward sweeps differ in length.")
    return transform


def _refusal(file: OpusFile, what: str) -> FormatError:
    return FormatError(
        f"Kayser cannot transform the interferograms of {file.path} as OPUS would: {what} "
        "Use the spectrum that OPUS stored."
    )
