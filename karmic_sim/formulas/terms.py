"""The terms of a formula: R's algebra of + - * : / ^ and %in% on sets of variables."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

from karmic_sim.base.errors import SpecificationError
from karmic_sim.formulas.expressions import as_variable
from karmic_sim.formulas.syntax import (
    BACKTICKS,
    Call,
    Chain,
    Column,
    Dot,
    Expression,
    Literal,
    column,
    read_sides,
)

MAX_COLUMNS = 5_000
_MAX_PRODUCTS = 400 * MAX_COLUMNS
"""The products of two terms in the whole formula. Many of them may be the same term."""
_OPERATORS = ("+", "-", "*", "/", ":", "^", "%in%")
_CONSTANTS = {"T": True, "F": False, "pi": math.pi, "Inf": math.inf, "NA": None}
"""A column of the same name hides one of these."""

Term = tuple[Expression, ...]
_Product = frozenset[int]


@dataclass(frozen=True)
class Terms:
    """A formula on given columns, with the terms of lower order first."""

    response: Expression
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    named: tuple[str, ...]
    """The columns that the right side mentions, even if only to remove them."""

    @cached_property
    def variables(self) -> tuple[Expression, ...]:
        """The variables of the terms, and the offsets."""
        return tuple(dict.fromkeys(chain(*self.terms, self.offsets)))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that the variables read."""
        return tuple(dict.fromkeys(name for part in self.variables for name in part.columns))

    @cached_property
    def plain(self) -> bool:
        """Whether every term is one column as it stands, and there is no offset."""
        return not self.offsets and all(
            len(t) == 1 and isinstance(t[0], Column) for t in self.terms
        )


@lru_cache(maxsize=512)
def expand(text: str, names: tuple[str, ...] | None = None) -> Terms:
    """The terms on data with these columns, of which the dot is all but the response's.

    Without `names` it gives what can be told without data, or says what is wrong with the formula.
    """
    constants = {} if names is None else {k: v for k, v in _CONSTANTS.items() if k not in names}
    try:
        left, right = read_sides(text, constants)
        match left:
            case Call(_, "factor" | "as_factor" | "C", [Column() as name], []):
                left = name
        response = as_variable(left)
        dot = dict.fromkeys((".",) if names is None else names)
        others = [name for name in dot if name not in response.columns]
        return _Algebra(others).terms(response, right)
    except SpecificationError as error:
        shown = text if len(text) <= 300 else text[:300] + "…"
        raise SpecificationError(f"formula {shown!r}: {error}") from None


class _Algebra:
    """A term is the set of its variables' numbers, which go by first appearance."""

    def __init__(self, dot: list[str]) -> None:
        self._dot = dot
        self._numbers: dict[Expression, int] = {}
        self._named: dict[str, None] = {}
        self._intercept = True
        self._products = 0

    def terms(self, response: Expression, right: Expression) -> Terms:
        if isinstance(right, Chain) and right.operator not in (*_OPERATORS, "%%", "%/%"):
            raise SpecificationError(
                f"{right.operator} cannot stand between terms. Put a condition inside I(). "
                + BACKTICKS
            )
        products = sorted(self._read(right, True), key=len)
        found = list(self._numbers)
        terms = [tuple(found[at] for at in sorted(product)) for product in products]
        if any(response in term for term in terms):
            raise SpecificationError("the response is also on the right side.")
        offsets = tuple(variable for variable in found if variable.calls("offset"))
        for offset in offsets:
            if [term for term in terms if offset in term] != [(offset,)]:
                raise SpecificationError(f"{offset} can only be added, with +.")
            terms.remove((offset,))
        return Terms(response, self._intercept, tuple(terms), offsets, tuple(self._named))

    def _read(self, node: Expression, adding: bool) -> list[_Product]:
        """The terms of a node, which is being added to the model or removed from it."""
        match node:
            case Dot():
                return [self._term(column(name)) for name in self._dot]
            case Literal(_, value) if value in (0, 1):
                self._intercept = bool(value) == adding
                return []
            case Call(_, "(" | "+", [inner]):
                return self._read(inner, adding)
            case Call(_, "-", [inner]):
                self._read(inner, not adding)
                return []
            case Chain() if node.operator in _OPERATORS:
                return self._read_chain(node, adding)
        variable = as_variable(node)
        self._named |= dict.fromkeys(variable.columns)
        return [self._term(variable)]

    def _term(self, variable: Expression) -> _Product:
        return frozenset([self._numbers.setdefault(variable, len(self._numbers))])

    def _read_chain(self, node: Chain, adding: bool) -> list[_Product]:
        terms = dict.fromkeys(self._read(node.first, adding))
        for operator, operand in node.links:
            if operator == "+":
                terms |= dict.fromkeys(self._read(operand, adding))
            elif operator == "-":
                for term in self._read(operand, not adding):
                    terms.pop(term, None)
            elif operator == "^":
                terms = dict.fromkeys(self._power(list(terms), operand))
            else:
                right = self._read(operand, adding)
                terms = dict.fromkeys(self._multiply(list(terms), operator, right))
        return list(terms)

    def _multiply(
        self, left: list[_Product], operator: str, right: list[_Product]
    ) -> Iterable[_Product]:
        if not left or not (right or operator == "*"):
            raise SpecificationError(
                f"{operator} needs a term on each side. Put arithmetic inside I()."
            )
        match operator:
            case ":":
                return self._cross(left, right)
            case "*":
                return chain(left, right, self._cross(left, right))
            case "/":
                return chain(left, self._cross([frozenset(chain(*left))], right))
        return self._cross(left, [frozenset(chain(*right))])

    def _power(self, base: list[_Product], exponent: Expression) -> list[_Product]:
        order = exponent.value if isinstance(exponent, Literal) else None
        if not isinstance(order, float) or order not in range(1, 21):
            raise SpecificationError(
                "a power of terms is a whole number from 1 to 20. Put arithmetic inside I()."
            )
        terms = base
        for _ in range(int(order) - 1):
            terms = self._cross(base, terms)
        return terms

    def _cross(self, left: list[_Product], right: list[_Product]) -> list[_Product]:
        """Every product of two terms. It stops as soon as there are too many."""
        terms: dict[_Product, None] = {}
        self._products += len(left) * len(right)
        for one in left:
            if len(terms) > MAX_COLUMNS or self._products > _MAX_PRODUCTS:
                raise SpecificationError(
                    f"it makes too many interactions: the limit is {MAX_COLUMNS:,} columns."
                )
            terms |= dict.fromkeys(one | other for other in right)
        return list(terms)
