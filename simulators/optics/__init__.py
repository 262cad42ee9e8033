"""The simulated optics that every detector shares."""

from kayser.simulators.optics.bench import Bench
from kayser.simulators.optics.ftir import FPA_FULL_SCALE, LineShape
from kayser.simulators.optics.qcl import BOLOMETER_FULL_SCALE
from kayser.simulators.optics.settings import IDEAL, Artefacts, Geometry

__all__ = [
    "BOLOMETER_FULL_SCALE",
    "FPA_FULL_SCALE",
    "IDEAL",
    "Artefacts",
    "Bench",
    "Geometry",
    "LineShape",
]
