"""A user's own rate claim."""

import inspect
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from karmic_sim.base.errors import SpecificationError, blamed, unknown
from karmic_sim.base.items import default_label
from karmic_sim.base.validation import as_list, number_between
from karmic_sim.claims.base import Text
from karmic_sim.claims.paper.rates import Rate
from karmic_sim.claims.view import CellView
from karmic_sim.grid.plan import Plan
from karmic_sim.grid.skeleton import layout_of
from karmic_sim.results.variables import RULE_VARIABLES


class Parameters(dict[str, Any]):
    """A cell's parameters, by key or by attribute."""

    def __missing__(self, name: str) -> Any:
        raise unknown("parameter of a cell:", name, sorted(self))

    def __getattr__(self, name: str) -> Any:
        return self[name]


@dataclass(frozen=True)
class RateClaim(Rate):
    """The mean of `measure` is at most of order n^exponent·(log n)^log_power.

    Parameters
    ----------
    measure
        "excess", the name of a measure, or a function of one replication.
    exponent
        Negative for a decay. Or a function whose arguments name parameters of the cell, such as
        `lambda alpha: -(1 + alpha) / 2`; it may return None where nothing is predicted. A lone
        argument of another name gets them all, by key or by attribute.
    name
        By default the measure's, followed by "_rate".
    rules
        The threshold rules to judge; by default all those of the study.
    log_power
        The power of log n in the rate.
    tolerance, min_n
        As for `claim`.

    Examples
    --------
    >>> import karmic_sim as km
    >>> study = km.Study(
    ...     "example", distributions=[km.Gaussian()], estimators=[km.GLM()],
    ...     metrics=["f1"], n=[200, 800], seeds=10, claims=[km.RateClaim("l1", -0.5)],
    ... )
    >>> study.judge(study.run())[["claim", "predicted"]].values.tolist()
    [['l1_rate', -0.5]]
    """

    needs_fixed_problem = False

    measure: Any
    exponent: float | Callable[..., float | None]
    _: KW_ONLY
    name: str | None = None
    rules: Any = None
    log_power: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        number_between("log_power", self.log_power, -100, 100)
        if not callable(self.exponent):
            number_between("the exponent of a RateClaim", self.exponent, -100, 100)
            if self.measure == "excess" and self.exponent > 0:
                raise SpecificationError(
                    f"the exponent {self.exponent:g} claims only that the excess grows no faster "
                    f"than that. For a decay write {-self.exponent:g}."
                )
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise SpecificationError(f"a claim's name must be text, not {self.name!r}.")

    @property
    def variable(self) -> str:  # type: ignore[override]
        return self.measure if isinstance(self.measure, str) else default_label(self.measure)

    @property
    def id(self) -> str:  # type: ignore[override]
        return self.name or f"{self.variable}_rate"

    @property
    def measures(self) -> tuple[Any, ...]:  # type: ignore[override]
        return (self.measure,)

    @property
    def y_label(self) -> str:  # type: ignore[override]
        return "mean " + self.variable.replace("$", r"\$")

    @property
    def text(self) -> Text:  # type: ignore[override]
        power = (
            "shown as predicted"
            if callable(self.exponent)
            else f"{self.exponent:g}".replace("-", "−")
        )
        factor = f", times log n to the power {self.log_power:g}" if self.log_power else ""
        statement = (
            f"The mean of {self.variable} is at most of order n to the power {power}{factor}"
        )
        return Text(self.id, statement, "this study", plain=True)

    @property
    def needed_rules(self) -> tuple[Any, ...]:
        return () if self.rules is None else tuple(as_list("rules", self.rules))

    @property
    def reads_metric(self) -> bool:
        return self.variable in RULE_VARIABLES

    def check(self, plan: Plan) -> None:
        with blamed(f"claims: the exponent of {self.id!r}"):
            for cell in self.cells(layout_of(plan)):
                self.bound(cell)

    def bound(self, cell: CellView) -> tuple[float, float]:
        exponent = (
            self._called(Parameters(cell.parameters()))
            if callable(self.exponent)
            else self.exponent
        )
        if exponent is not None and not isinstance(exponent, Real):
            raise SpecificationError(f"it gave {exponent!r}, not a number.")
        return math.nan if exponent is None else float(exponent), self.log_power

    def _called(self, known: Parameters) -> Any:
        assert callable(self.exponent)
        wanted = list(inspect.signature(self.exponent).parameters.values())
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted):
            return self.exponent(**known)
        if (
            len(wanted) == 1
            and wanted[0].name not in known
            and wanted[0].default is wanted[0].empty
        ):
            try:
                return self.exponent(known)
            except TypeError:
                raise unknown("parameter of a cell:", wanted[0].name, sorted(known)) from None
        names = [p.name for p in wanted if p.name in known or p.default is p.empty]
        return self.exponent(**{name: known[name] for name in names})
