"""Monte Carlo studies of binary classifiers that are tuned to a metric.

Names load on first use, so that importing the package, on the driver or on a worker, costs
nothing for the parts that are not used.
"""

from importlib import import_module
from typing import Any

from karmic_sim._version import __version__ as __version__

_HOMES = {
    "KarmicError": "errors",
    "metric": "metrics.registry",
    "check_metric": "metrics.checks",
    "Law": "distributions.law",
    "Family": "distributions.law",
    "Gaussian": "distributions.gaussian",
    "GaussianMargin": "distributions.gaussian_margin",
    "HolderMargin": "distributions.holder",
    "EmpiricalLaw": "empirical_law",
    "Estimator": "estimators.base",
    "GLM": "estimators.glm.model",
    "NadarayaWatson": "estimators.kernel",
    "LocalPolynomial": "estimators.kernel",
    "ThresholdRule": "thresholds.rules",
    "TwoStep": "classifiers.two_step",
    "Measure": "simulation.measures",
    "failures": "results.layout",
    "load": "store.loading",
    "RateClaim": "claims.custom",
    "claim": "claims.registry",
    "summarize": "results.summaries",
    "compare": "results.summaries",
    "plot": "reporting.plots",
    "plot_threshold": "reporting.threshold_plot",
    "Study": "study",
    "Suite": "suite",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'karmic_sim' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"karmic_sim.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
