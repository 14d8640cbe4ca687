"""R's expression syntax, read into a tree. Nothing is handed to Python's parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from karmic_sim.base.errors import SpecificationError

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<quoted>`(?:\\.|[^`\\])+`)
    | (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
    | (?P<dot>\.(?![\w.]))
    | (?:(?:splines|stats|base)::(?!offset))?(?P<name>[\w.]+)
    | (?P<operator>%in%|%/%|%%|\*\*|[<>=!]=|[-+*/^:~(),=<>!&|\[\]])
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", **{mark: mark for mark in "\\'\"` "}}
_RESERVED = {"TRUE": True, "FALSE": False, "True": True, "False": False}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# R's precedence, from the loosest to the tightest.
_BINARY = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/"), 6),
    **dict.fromkeys(("%in%", "%%", "%/%"), 7),
    ":": 8,
    "^": 10,
}
_UNARY = {"!": 3, "-": 9, "+": 9}
_MAX_DEPTH = 100
BACKTICKS = "Put an unusual column name in backticks."


@dataclass(frozen=True)
class Expression:
    """A part of a formula. Two that differ only in their spacing are equal."""

    label: str = field(compare=False)

    def walk(self) -> Iterator[Expression]:
        """The expression and all its parts, in the order of the text."""
        yield self
        parts: tuple[Expression, ...] = ()
        if isinstance(self, Call):
            parts = (*self.arguments, *(option for _, option in self.options))
        elif isinstance(self, Chain):
            parts = (self.first, *(operand for _, operand in self.links))
        for part in parts:
            yield from part.walk()

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(dict.fromkeys(part.name for part in self.walk() if isinstance(part, Column)))

    def calls(self, function: str) -> bool:
        """Whether that is its outermost function."""
        return isinstance(self, Call) and self.function == function

    def __str__(self) -> str:
        return self.label


@dataclass(frozen=True)
class Column(Expression):
    name: str


@dataclass(frozen=True)
class Dot(Expression):
    """All the other columns."""


@dataclass(frozen=True)
class Literal(Expression):
    value: float | bool | str | None
    kind: type
    """The type keeps TRUE apart from 1."""


@dataclass(frozen=True)
class Call(Expression):
    """A function, a unary operator, or "(" for parentheses."""

    function: str
    arguments: tuple[Expression, ...]
    options: tuple[tuple[str, Expression], ...] = ()


@dataclass(frozen=True)
class Chain(Expression):
    """A run of one binary operator, or of + and -. Being flat, a long sum needs no recursion."""

    first: Expression
    links: tuple[tuple[str, Expression], ...]

    @property
    def operator(self) -> str:
        return self.links[0][0]


def column(name: str) -> Column:
    return Column(name, name)


def read_sides(text: str, constants: dict[str, Any]) -> tuple[Expression, Expression]:
    """The two sides of a formula. Inside an expression, `constants` replace those names."""
    parser = _Parser(text, constants | _RESERVED)
    return parser.side(until="~"), parser.side(until="")


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def _tokens(text: str) -> Iterator[_Token]:
    at, end = 0, len(text.rstrip())
    while at < end:
        match = _TOKEN.match(text, at)
        if match is None:
            raise SpecificationError(f"cannot read {text[at:].strip()!r}. {BACKTICKS}")
        kind, at = str(match.lastgroup), match.end()
        word = "^" if match[kind] == "**" else match[kind]
        yield _Token(kind, word, at - len(match[0].lstrip()), at)


def _unescape(match: re.Match[str]) -> str:
    if len(match[1]) > 1:
        return chr(int(match[1][1:], 16))
    if match[1] not in _ESCAPED:
        raise SpecificationError(f"cannot read {match[0]} in quotes. Write a backslash twice.")
    return _ESCAPED[match[1]]


class _Parser:
    """Precedence climbing over the tokens of a formula."""

    def __init__(self, text: str, constants: dict[str, Any]) -> None:
        self._text, self._constants, self._at = text, constants, 0
        self._tokens = [*_tokens(text), *[_Token("end", "", len(text), len(text))] * 2]
        words = [token.text for token in self._tokens[:-2]]
        if words.count("~") != 1 or "~" in (words[0], words[-1]):
            raise SpecificationError("write it as 'response ~ terms', such as 'y ~ x1 + x2'.")

    def side(self, until: str) -> Expression:
        side = self._expression(0, 0)
        self._expect(until)
        return side

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead].text

    def _take(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _since(self, start: int) -> str:
        return self._text[start : self._tokens[self._at - 1].end]

    def _expect(self, text: str) -> None:
        found = self._take().text
        if found != text:
            problem = f"{found} is not expected there" if found else "a bracket is not closed"
            raise SpecificationError(f"{problem}. {BACKTICKS}")

    def _expression(self, tighter_than: int, depth: int) -> Expression:
        start = self._tokens[self._at].start
        found = self._operand(depth + 1)
        while _BINARY.get(self._peek(), 0) > tighter_than:
            run = ("+", "-") if self._peek() in ("+", "-") else (self._peek(),)
            links = []
            while self._peek() in run:
                operator = self._take().text
                # Powers alone group to the right.
                right = self._expression(_BINARY[operator] - (operator == "^"), depth + 1)
                links.append((operator, right))
                if operator in COMPARISONS and self._peek() in COMPARISONS:
                    raise SpecificationError("join two comparisons with &, as in I(1 < x & x < 2).")
            found, depth = Chain(self._since(start), found, tuple(links)), depth + 1
        return found

    def _operand(self, depth: int) -> Expression:
        if depth > _MAX_DEPTH + 1:
            raise SpecificationError(f"it is nested more than {_MAX_DEPTH} deep.")
        kind, text, start, _ = self._take()
        if text in _UNARY:
            operand = self._expression(_UNARY[text], depth)
            return Call(self._since(start), text, (operand,))
        if text == "(":
            inner = self._expression(0, depth)
            self._expect(")")
            return Call(self._since(start), "(", (inner,))
        if text == "[":
            return self._call("c", "]", start, depth)
        if kind == "name" and self._peek() == "(":
            self._take()
            return self._call(text.replace(".", "_"), ")", start, depth)
        if kind == "name" and text in self._constants:
            return Literal(text, self._constants[text], type(self._constants[text]))
        match kind:
            case "name":
                return column(text)
            case "quoted":
                return column(re.sub(r"\\([`\\])", r"\1", text[1:-1]))
            case "number":
                return Literal(text, float(text.removesuffix("L")), float)
            case "text":
                return Literal(text, _ESCAPE.sub(_unescape, text[1:-1]), str)
            case "dot":
                return Dot(text)
        where = f"before {text}" if text else "at the end"
        raise SpecificationError(f"something is missing {where}. {BACKTICKS}")

    def _call(self, function: str, closing: str, start: int, depth: int) -> Call:
        arguments: list[Expression] = []
        options: dict[str, Expression] = {}
        while self._peek() not in (closing, ""):
            if self._peek(1) == "=":
                name, _ = self._take().text.replace(".", "_"), self._take()
                if name in options:
                    raise SpecificationError(f"the argument {name} is given twice.")
                options[name] = self._expression(0, depth)
            else:
                arguments.append(self._expression(0, depth))
            if self._peek() != closing:
                self._expect(",")
        self._expect(closing)
        if function == "seq" and "from" in options:  # No argument in Python can have that name.
            arguments.insert(0, options.pop("from"))
        return Call(self._since(start), function, tuple(arguments), tuple(options.items()))
