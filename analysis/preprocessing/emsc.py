"""The mathematics of extended multiplicative signal correction (EMSC).

A spectrum x is fitted as scale × target + polynomial + interferents, by weighted least squares.
The corrected spectrum is (x − polynomial − interferents) / scale.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kayser.analysis.preprocessing.taps import polynomials
from kayser.axis import Axis
from kayser.errors import RecipeError

Matrix = NDArray[np.float64]

_RANK_TOLERANCE = 1e-7


@dataclass(frozen=True)
class EmscBasis:
    """The model as two thin matrices around z, a spectrum's coordinates in an orthonormal basis."""

    projection: Matrix  # terms × bands: z = projection @ x
    nuisance: Matrix  # bands × terms: polynomial + interferents = nuisance @ z
    target_length: float  # scale = z[-1] / target_length
    target: Matrix  # bands
    interferents: Matrix | None  # spectra × bands
    weights: Matrix  # bands


def emsc_basis(
    axis: Axis,
    target: Matrix,
    order: int,
    interferents: Matrix | None = None,
    weights: Matrix | None = None,
) -> EmscBasis:
    """`interferents` is spectra × bands, of any rank. `weights` multiply model and data."""
    weights = np.ones(axis.size) if weights is None else weights
    terms = polynomials(axis, order)
    if interferents is not None:
        terms = np.hstack([terms, interferents.T])
    lengths = np.linalg.norm(terms * weights[:, None], axis=0)
    terms = terms[:, lengths > 0] / lengths[lengths > 0]

    left, singular, right = np.linalg.svd(terms * weights[:, None], full_matrices=False)
    kept = singular > _RANK_TOLERANCE * singular[0]
    basis, unweighted = left[:, kept], terms @ right[kept].T / singular[kept]

    weighted_target = target * weights
    shared = basis.T @ weighted_target
    own = weighted_target - basis @ shared
    length = float(np.linalg.norm(own))
    if not length > _RANK_TOLERANCE * np.linalg.norm(weighted_target):
        raise RecipeError(
            f"EMSC cannot tell the target from its {terms.shape[1]} other terms on {axis.size} "
            "bands. Lower the polynomial's order, or use fewer interferents."
        )
    return EmscBasis(
        projection=np.vstack([basis.T, own / length]) * weights,
        nuisance=np.column_stack([unweighted, -unweighted @ shared / length]),
        target_length=length,
        target=target,
        interferents=interferents,
        weights=weights,
    )
