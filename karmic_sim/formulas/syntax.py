"""R's expression syntax, read into a tree. Nothing is handed to Python's parser."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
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
class Node:
    """A part of an expression. Two that differ only in their spacing are equal."""

    span: tuple[int, int] = field(compare=False)


@dataclass(frozen=True)
class Name(Node):
    name: str


@dataclass(frozen=True)
class Dot(Node):
    """All the other columns."""


@dataclass(frozen=True)
class Literal(Node):
    value: float | bool | str | None
    kind: type
    """The type keeps TRUE apart from 1."""


@dataclass(frozen=True)
class Call(Node):
    """A function, a unary operator, or "(" for parentheses."""

    function: str
    arguments: tuple[Node, ...]
    options: tuple[tuple[str, Node], ...] = ()


@dataclass(frozen=True)
class Chain(Node):
    """Binary operators, applied from left to right. Being flat, a long sum needs no recursion."""

    first: Node
    links: tuple[tuple[str, Node], ...]


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in the order of the text."""
    yield node
    children: tuple[Node, ...] = ()
    if isinstance(node, Call):
        children = (*node.arguments, *(option for _, option in node.options))
    elif isinstance(node, Chain):
        children = (node.first, *(operand for _, operand in node.links))
    for child in children:
        yield from walk(child)


def read_sides(text: str, constants: Mapping[str, Any]) -> tuple[Node, Node]:
    """The two sides of a formula. Inside an expression, `constants` replace those names."""
    tokens = _tokens(text)
    tildes = [at for at, token in enumerate(tokens) if token.text == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise SpecificationError("write it as 'response ~ terms', such as 'y ~ x1 + x2'.")
    left, right = tokens[: tildes[0]], tokens[tildes[0] + 1 :]
    if len(left) == 1 and left[0].text in _RESERVED:
        left = [left[0]._replace(kind="quoted", text=f"`{left[0].text}`")]
    return _Parser(left, constants).whole(), _Parser(right, constants).whole()


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def _tokens(text: str) -> list[_Token]:
    tokens, at, end = [], 0, len(text.rstrip())
    while at < end:
        match = _TOKEN.match(text, at)
        if match is None:
            raise SpecificationError(f"cannot read {text[at:].strip()!r}. {BACKTICKS}")
        kind, at = str(match.lastgroup), match.end()
        word = "^" if match[kind] == "**" else match[kind]
        tokens.append(_Token(kind, word, at - len(match[0].lstrip()), at))
    return tokens


def _unescape(match: re.Match[str]) -> str:
    if len(match[1]) > 1:
        return chr(int(match[1][1:], 16))
    if match[1] not in _ESCAPED:
        raise SpecificationError(f"cannot read {match[0]} in quotes. Write a backslash twice.")
    return _ESCAPED[match[1]]


class _Parser:
    """Precedence climbing over the tokens of one side."""

    def __init__(self, tokens: list[_Token], constants: Mapping[str, Any]) -> None:
        self._tokens = [*tokens, *[_Token("end", "", tokens[-1].end, tokens[-1].end)] * 2]
        self._constants = {**constants, **_RESERVED}
        self._at = 0

    def whole(self) -> Node:
        node = self._expression(0, 0)
        self._expect("")
        return node

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead].text

    def _take(self) -> _Token:
        self._at += 1
        return self._tokens[self._at - 1]

    def _since(self, start: int) -> tuple[int, int]:
        return start, self._tokens[self._at - 1].end

    def _expect(self, text: str) -> None:
        found = self._take().text
        if found != text:
            problem = f"{found} is not expected there" if found else "a bracket is not closed"
            raise SpecificationError(f"{problem}. {BACKTICKS}")

    def _expression(self, tighter_than: int, depth: int) -> Node:
        if depth > _MAX_DEPTH:
            raise SpecificationError(f"it is nested more than {_MAX_DEPTH} deep.")
        first = self._operand(depth + 1)
        links: list[tuple[str, Node]] = []
        while _BINARY.get(self._peek(), 0) > tighter_than:
            operator = self._take().text
            if operator in COMPARISONS and links and links[-1][0] in COMPARISONS:
                raise SpecificationError("join two comparisons with &, as in I(1 < x & x < 2).")
            # Powers alone group to the right.
            right = self._expression(_BINARY[operator] - (operator == "^"), depth + 1)
            links.append((operator, right))
        return Chain(self._since(first.span[0]), first, tuple(links)) if links else first

    def _operand(self, depth: int) -> Node:
        kind, text, start, end = self._take()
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
            return Literal((start, end), self._constants[text], type(self._constants[text]))
        match kind:
            case "name":
                return Name((start, end), text)
            case "quoted":
                return Name((start, end), re.sub(r"\\([`\\])", r"\1", text[1:-1]))
            case "number":
                return Literal((start, end), float(text.removesuffix("L")), float)
            case "text":
                return Literal((start, end), _ESCAPE.sub(_unescape, text[1:-1]), str)
            case "dot":
                return Dot((start, end))
        where = f"before {text}" if text else "at the end"
        raise SpecificationError(f"something is missing {where}. {BACKTICKS}")

    def _call(self, function: str, closing: str, start: int, depth: int) -> Call:
        arguments: list[Node] = []
        options: dict[str, Node] = {}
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
