"""R's formula syntax, read into variables and the terms that multiply them.

Column names never reach a parser: each is replaced by a numbered placeholder first.
"""

import ast
import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from karmic_sim.errors import SpecificationError
from karmic_sim.formulas.expressions import Variable, check_syntax, column

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<quoted>`(?:\\.|[^`\\])+`)
    | (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | (?P<dot>\.(?![\w.]))
    | (?P<name>[\w.]+)
    | (?P<operator>%in%|%/%|%%|\*\*|[<>=!]=|[-+*/^:~(),=<>!&|\[\]])
    )""",
    re.VERBOSE | re.DOTALL,
)
# Python's words bind as R's symbols do, which Python's own ^, & and | do not.
_IN_PYTHON = {"^": "**", "&": "and", "|": "or", "!": "not", "%in%": "in", "%%": "%", "%/%": "//"}
_CONSTANTS = {"TRUE": "True", "FALSE": "False", "True": "True", "False": "False"}
_TERM_OPERATORS = {"+", "-", "*", "/", ":", "^", "**", "%in%", "(", ")"}
MAX_COLUMNS = 5_000

Term = tuple[Variable, ...]


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


class Parsed(NamedTuple):
    """A formula whose dot is not yet filled in."""

    response: Variable
    right: tuple[Variable | str, ...]
    """Variables, with the operators, numbers and dots between them."""

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that the right side mentions, even if only to remove them."""
        variables = (item for item in self.right if isinstance(item, Variable))
        return tuple(dict.fromkeys(name for item in variables for name in item.columns))


class Terms(NamedTuple):
    """The right side of a formula on given columns, lower orders first."""

    intercept: bool
    terms: tuple[Term, ...]
    variables: tuple[Variable, ...]
    columns: tuple[str, ...]
    plain: bool
    """Whether every term is one column as it stands."""


@lru_cache(maxsize=256)
def parse(text: str) -> Parsed:
    """Read a formula, or say what is wrong with it."""
    try:
        tokens = _tokens(text)
        tildes = [at for at, token in enumerate(tokens) if token.text == "~"]
        if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
            raise SpecificationError("write it as 'response ~ terms', such as 'y ~ x1 + x2'.")
        parsed = Parsed(_response(tokens[: tildes[0]], text), _right(tokens[tildes[0] + 1 :], text))
        if parsed.response in parsed.right and "-" not in parsed.right:
            raise SpecificationError("the response is also on the right side.")
        _multiply_out(parsed.right, (column("."),))
    except SpecificationError as error:
        raise SpecificationError(f"formula {text!r}: {error}") from None
    return parsed


@lru_cache(maxsize=256)
def expand(text: str, names: tuple[str, ...]) -> Terms:
    """The terms of a formula, its dot standing for all of `names` but the response."""
    parsed = parse(text)
    dot = tuple(column(name) for name in names if name not in parsed.response.columns)
    intercept, terms = _multiply_out(parsed.right, dot)
    if any(parsed.response in term for term in terms):
        raise SpecificationError(f"formula {text!r}: the response is also on the right side.")
    variables = tuple(dict.fromkeys(variable for term in terms for variable in term))
    columns = tuple(dict.fromkeys(name for variable in variables for name in variable.columns))
    plain = all(len(term) == 1 and term[0].code is None for term in terms)
    return Terms(intercept, terms, variables, columns, plain)


def _tokens(text: str) -> list[_Token]:
    tokens, at, end = [], 0, len(text.rstrip())
    while at < end:
        match = _TOKEN.match(text, at)
        if match is None:
            raise SpecificationError(
                f"cannot read {text[at:].strip()!r}. Put an unusual column name in backticks."
            )
        kind, at = str(match.lastgroup), match.end()
        tokens.append(_Token(kind, match[kind], match.start(kind), at))
    return tokens


def _name(token: _Token) -> str:
    return re.sub(r"\\([`\\])", r"\1", token.text[1:-1]) if token.kind == "quoted" else token.text


def _response(tokens: list[_Token], text: str) -> Variable:
    if len(tokens) == 4 and tokens[0].text in ("factor", "as.factor", "C"):
        tokens = tokens[2:3]
    response = _variable(tokens, text)
    if not response.columns:
        raise SpecificationError("the response names no column.")
    return response


def _variable(tokens: list[_Token], text: str) -> Variable:
    if len(tokens) == 1 and tokens[0].kind in ("name", "quoted"):
        return column(_name(tokens[0]))
    label = text[tokens[0].start : tokens[-1].end]
    columns: dict[str, str] = {}
    words = []
    for token, after in zip(tokens, [*(token.text for token in tokens[1:]), ""], strict=True):
        if token.kind == "name" and after in ("(", "="):
            words.append(token.text.replace(".", "_"))
        elif token.text in _CONSTANTS:
            words.append(_CONSTANTS[token.text])
        elif token.kind in ("name", "quoted"):
            words.append(columns.setdefault(_name(token), f"_{len(columns)}"))
        else:
            words.append(_IN_PYTHON.get(token.text, token.text))
    try:
        tree = ast.parse(" ".join(words), mode="eval")
    except SyntaxError:
        raise SpecificationError(
            f"cannot read {label!r}. Put an unusual column name in backticks."
        ) from None
    check_syntax(tree.body, label)
    return Variable(tuple(columns), ast.unparse(tree), label)


def _right(tokens: list[_Token], text: str) -> tuple[Variable | str, ...]:
    items: list[Variable | str] = []
    at = 0
    while at < len(tokens):
        token, end = tokens[at], at + 1
        if token.kind in ("name", "quoted"):
            if end < len(tokens) and tokens[end].text == "(":
                end = _after_closing(tokens, end)
            items.append(_variable(tokens[at:end], text))
            if not items[-1].columns:  # type: ignore[union-attr]
                raise SpecificationError(f"{items[-1]} names no column.")
        elif token.kind in ("dot", "number") or token.text in _TERM_OPERATORS:
            items.append(token.text)
        else:
            raise SpecificationError(
                f"{token.text} cannot stand between terms. Put arithmetic inside I(), and an "
                "unusual column name in backticks."
            )
        at = end
    return tuple(items)


def _after_closing(tokens: list[_Token], opening: int) -> int:
    depth = 0
    for at in range(opening, len(tokens)):
        depth += (tokens[at].text == "(") - (tokens[at].text == ")")
        if depth == 0:
            return at + 1
    raise SpecificationError("a parenthesis is not closed.")


def _multiply_out(right: tuple[Variable | str, ...], dot: Term) -> tuple[bool, tuple[Term, ...]]:
    """Whether there is an intercept, and the other terms."""
    variables = list(
        dict.fromkeys(
            variable
            for item in right
            for variable in (dot if item == "." else (item,))
            if isinstance(variable, Variable)
        )
    )
    operands_only = all(item == "." or isinstance(item, Variable) for item in right[::2])
    if len(right) % 2 and operands_only and set(right[1::2]) <= {"+"}:
        # A plain sum is the usual case, and spares each worker the import of formulaic and pandas.
        return True, tuple((variable,) for variable in variables)

    import formulaic

    words: dict[Variable | str, str] = {item: f"v{at}" for at, item in enumerate(variables)}
    words["."] = f"({_sum([words[item] for item in dot if item in words])})"
    _refuse_explosion(right, len(variables))
    try:
        parsed = formulaic.Formula(" ".join(words.get(item, str(item)) for item in right))
        products = [
            sorted(int(factor.expr.removeprefix("v")) for factor in term.factors if factor != "1")
            for term in parsed
            if all(factor == "1" or factor.expr.startswith("v") for factor in term.factors)
        ]
        if len(products) < len(parsed):
            raise ValueError("a number multiplies a term")
    except (formulaic.errors.FormulaicError, ValueError, TypeError, StopIteration):
        raise SpecificationError(
            "its terms do not parse. Join them with + - * : / ^, put arithmetic inside I(), and "
            "put an unusual column name in backticks."
        ) from None
    return [] in products, tuple(tuple(variables[at] for at in term) for term in products if term)


def _sum(words: list[str]) -> str:
    """A balanced sum, since the parser recurses once for each level."""
    if len(words) <= 2:
        return " + ".join(words) or "v0 - v0"
    return f"({_sum(words[: len(words) // 2])}) + ({_sum(words[len(words) // 2 :])})"


def _refuse_explosion(right: tuple[Variable | str, ...], variables: int) -> None:
    for at, (item, after) in enumerate(pairwise(right)):
        if item in ("^", "**") and isinstance(after, str) and after.isdigit():
            base = 1 if isinstance(right[at - 1], Variable) else variables
            if int(after) > 20 or base ** int(after) > 200 * MAX_COLUMNS:
                raise SpecificationError(f"the power {after} makes too many interactions.")
