"""A learner is one fit of a replication: an estimator's on some rows, or a whole method's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

from karmic_sim.base.streams import Purpose
from karmic_sim.classifiers.procedure import CrossFitted, HeldOut, Procedure
from karmic_sim.classifiers.splits import Split, leading_split, make_folds
from karmic_sim.estimators.base import EstimatorBase
from karmic_sim.simulation.draw import Draw
from karmic_sim.simulation.fitted import Fitted, FittedSteps


class Learner(ABC):
    n_train: int

    @property
    @abstractmethod
    def ingredients(self) -> tuple[Any, ...]:
        """All that the fit depends on, but for the rows and `n_train`."""

    @abstractmethod
    def fit(self, draw: Draw, points: int) -> Fitted: ...

    @property
    def is_linear(self) -> bool:
        """Whether every fit is known to be linear in its terms."""
        return False

    @property
    def has_controls(self) -> bool:
        """Whether its fits have control variates."""
        return False

    def load_libraries(self) -> None:  # noqa: B027
        """Import what `fit` will need, so that no time limit counts the import."""


@dataclass(frozen=True)
class EstimatorLearner(Learner):
    """An estimator on the first `n_train` rows, or with `cv` on them all and on each fold."""

    estimator: EstimatorBase
    n_train: int
    cv: Any = None

    @property
    def ingredients(self) -> tuple[Any, ...]:
        return (self.estimator,) if self.cv is None else (self.estimator, self.cv)

    def fit(self, draw: Draw, points: int) -> Fitted:
        stream = draw.stream(Purpose.ESTIMATOR)
        procedure: Procedure
        if self.cv is None:
            split = leading_split(draw.scaled(self.n_train))
            procedure = HeldOut(self.estimator, draw, split, stream)
        else:
            folds = partial(self._folds, draw)
            procedure = CrossFitted(self.estimator, draw, folds, stream, copies=False)
        return FittedSteps(draw, self, points, procedure)

    def _folds(self, draw: Draw) -> list[Split]:
        return make_folds(self.cv, draw.labels, draw.stream(Purpose.FOLDS).generator())

    @property
    def is_linear(self) -> bool:
        return bool(self.estimator.linear_link())

    @property
    def has_controls(self) -> bool:
        return self.estimator.has_terms

    def load_libraries(self) -> None:
        self.estimator.load_libraries()


def training_size(n: int, split: float) -> int:
    return int(n * split * (1 + 1e-11))
