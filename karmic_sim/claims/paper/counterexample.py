"""The estimate that breaks Lemmas C.3 and C.6: η ~ Beta(3, 3), plus one narrow bump.

η̂ = η + ε·ψ((η − ½)/ε), with ψ(u) = ½(1 − u²)³ on |u| < 1. It is increasing and smooth in η, so
both characteristic functions are integrable. The bump moves mass of order ε a distance of order ε.
"""

import numpy as np
from scipy import special

from karmic_sim.distributions.integrals.panels import gauss_panels
from karmic_sim.metrics.trial_laws import BetaMixture

WIDTHS = np.array([0.3, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003])
DENSITY_BOUND = 1 / (16 * special.beta(3, 3))
_LAW = BetaMixture((1.0,), ((3.0, 3.0),))


def _bump(position: np.ndarray) -> np.ndarray:
    return (1 - position**2) ** 3 / 2


def distances(width: float) -> dict[str, float]:
    """L1, KS, the largest distance between confusion matrices, and the change in TP at δ = ½."""
    from scipy import optimize

    position, weights = gauss_panels(np.array([-1.0, 1.0]), 10)
    eta = 0.5 + width * position
    density = (eta * (1 - eta)) ** 2 / special.beta(3, 3)

    def shift(position: np.ndarray) -> np.ndarray:
        """TP and FP gained at the threshold that η̂ reaches at this position."""
        eta = 0.5 + width * position
        return np.subtract(_LAW.confusion(eta), _LAW.confusion(eta + width * _bump(position)))[:2]

    shifts = shift(np.linspace(-1, 1, 20_001))
    crossing = optimize.brentq(lambda u: u + _bump(u), -1, 0)
    return {
        "l1": float(width**2 * np.sum(weights * density * _bump(position))),
        "ks": float(shifts.sum(axis=0).max()),
        "confusion_gap": float(np.sqrt(2) * np.hypot(*shifts).max()),
        "tp_shift": float(shift(np.asarray(crossing))[0]),
    }


def ushakov_bound(width: float) -> float:
    """The right side of Lemma C.5 for η and η̂, at the best T up to 60 / width."""
    step = 0.25
    t = np.arange(step / 2, 60 / width, step)
    position, weights = gauss_panels(np.linspace(-1, 1, 11), 10)
    eta = 0.5 + width * position
    mass = width * weights * (eta * (1 - eta)) ** 2 / special.beta(3, 3)
    # Both characteristic functions are taken about ½, which changes no modulus.
    original = 15 * special.spherical_jn(2, t / 2) / (t / 2) ** 2
    before, after = (
        np.exp(1j * width * np.outer(t, at)) @ mass for at in (position, position + _bump(position))
    )
    gap = 2 / np.pi * np.cumsum(np.abs(after - before) / t) * step
    size = np.cumsum(np.abs(original) + np.abs(original + after - before)) * step / (t + step / 2)
    return float((gap + size).min())
