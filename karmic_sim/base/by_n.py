"""`by_n`: a law, an estimator, a rule or a method that changes with the sample size."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from karmic_sim.base.errors import SpecificationError


@dataclass(frozen=True)
class ByN:
    """What `by_n` returns. A study gives it a `name`, for its label."""

    function: Callable[[int], Any]
    name: str = field(default="", compare=False)


def by_n(function: Callable[[int], Any]) -> ByN:
    """Make a study's law, estimator, threshold rule or method anew for each sample size.

    Parameters
    ----------
    function
        It takes n, and returns the same kind of item at every size.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.by_n(lambda n: km.Gaussian(prior=n**-0.5))],
    ...     estimators=[km.GLM()], metrics=["f1"], n=[400, 2500], seeds=10,
    ... )
    >>> study.run()["positive_rate"].values.ravel().round(2).tolist()
    [0.05, 0.02]
    """
    if not callable(function):
        raise SpecificationError(f"by_n takes a function of n, not {function!r}.")
    return ByN(function)
