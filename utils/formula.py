"""Parse, format and evaluate formulas: infix such as `(450-400)/400`, or calls such as `divide(50, 400)`."""

import math
import operator
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from lark import Lark, LarkError, Token, Transformer, v_args

from ..errors import OutputError

MAX_FORMULA_LENGTH = 2_000
MAX_FORMULA_DEPTH = 100

GRAMMAR = r"""
?start: sum | sum ">" sum -> greater
?sum: product | sum "+" product -> add | sum "-" product -> subtract
?product: signed | product "*" signed -> multiply | product "/" signed -> divide
?signed: power | "-" signed -> negate
?power: atom | atom "^" signed -> exp
?atom: NUMBER -> number | TAG TAG? -> reference | NAME "(" sum ("," sum)* ")" -> call | "(" sum ")"
NUMBER: /([0-9]+(\.[0-9]+)?|\.[0-9]+)%?/
TAG: /[A-Z]/
NAME: /[a-z]+/
%ignore /\s+/
"""


class BinaryOperator(NamedTuple):
    symbol: str
    precedence: int
    function: Callable[[float, float], float]


OPERATORS = {
    "greater": BinaryOperator(">", 0, operator.gt),
    "add": BinaryOperator("+", 1, operator.add),
    "subtract": BinaryOperator("-", 1, operator.sub),
    "multiply": BinaryOperator("*", 2, operator.mul),
    "divide": BinaryOperator("/", 2, operator.truediv),
    "exp": BinaryOperator("^", 4, math.pow),
}
NEGATION_PRECEDENCE = 3
ATOM_PRECEDENCE = 5
UNARY_FUNCTIONS: dict[str, Callable[[float], float]] = {"negate": operator.neg, "abs": abs}
AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "sum": math.fsum,
    "average": statistics.fmean,
    "max": max,
    "min": min,
}


@dataclass(frozen=True)
class Number:
    """A numeric literal, with an optional minus sign and percent sign."""

    text: str

    @property
    def value(self) -> float:
        return float(self.text[:-1]) / 100 if self.text.endswith("%") else float(self.text)

    @property
    def magnitude(self) -> float:
        """The value of the digits, ignoring the minus sign and the percent sign."""
        return float(self.text.strip("-%"))


@dataclass(frozen=True)
class Reference:
    """A table cell, or a whole row, by the capital letters that tag it in the prompt."""

    row: str
    column: str | None = None


@dataclass(frozen=True)
class Call:
    """An operator or a function, applied to its arguments."""

    name: str
    args: tuple["Node", ...]

    def __post_init__(self) -> None:
        if self.name not in OPERATORS and self.name not in UNARY_FUNCTIONS and self.name not in AGGREGATES:
            raise OutputError(f"unknown function {self.name}")
        if self.name not in AGGREGATES and len(self.args) != (2 if self.name in OPERATORS else 1):
            raise OutputError(f"wrong number of arguments for {self.name}")
        if any(isinstance(arg, Call) and arg.name == "greater" for arg in self.args):
            raise OutputError("a comparison is used as a number")
        if self.depth > MAX_FORMULA_DEPTH:
            raise OutputError(f"more than {MAX_FORMULA_DEPTH} nested operations")

    @cached_property
    def depth(self) -> int:
        return 1 + max((arg.depth for arg in self.args if isinstance(arg, Call)), default=0)


Node = Number | Reference | Call


@v_args(inline=True)
class _TreeBuilder(Transformer):
    """The method names are the rule aliases in `GRAMMAR`."""

    def number(self, token: Token) -> Node:
        return Number(str(token))

    def reference(self, *tags: Token) -> Node:
        return Reference(*map(str, tags))

    def negate(self, node: Node) -> Node:
        if isinstance(node, Number) and not node.text.startswith("-"):
            return Number("-" + node.text)
        return Call("negate", (node,))

    def call(self, name: Token, *args: Node) -> Node:
        return self.negate(*args) if name == "negate" and len(args) == 1 else Call(str(name), args)

    def __default__(self, data: str, children: list[Node], meta: Any) -> Any:
        return Call(str(data), tuple(children)) if data in OPERATORS else super().__default__(data, children, meta)


@cache
def _get_parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", transformer=_TreeBuilder())


@lru_cache(maxsize=256)
def parse_formula(text: str) -> Node:
    """Return the syntax tree of `text`. Raise `OutputError` if it is not a valid formula."""
    if len(text) > MAX_FORMULA_LENGTH:
        raise OutputError(f"a formula of more than {MAX_FORMULA_LENGTH:,} characters")
    try:
        return _get_parser().parse(text)  # pyright: ignore[reportReturnType]
    except LarkError:
        raise OutputError("not a formula") from None


def walk_formula(node: Node) -> Iterator[Node]:
    """Yield `node` and its descendants in pre-order, so that operands are in reading order."""
    yield node
    if isinstance(node, Call):
        for arg in node.args:
            yield from walk_formula(arg)


def evaluate_formula(node: Node) -> float | str:
    """Return a finite number, or "yes" or "no" for a comparison. Raise `OutputError` if there is no such value."""
    value = _evaluate_node(node)
    return ("yes" if value else "no") if isinstance(value, bool) else value + 0.0  # Adding 0.0 normalizes -0.0.


def _evaluate_node(node: Node) -> float:
    if isinstance(node, Reference):
        raise OutputError(f"there is no table to look {format_formula(node)} up in")
    try:
        if isinstance(node, Number):
            value = node.value
        elif node.name in AGGREGATES:
            value = AGGREGATES[node.name]([_evaluate_node(arg) for arg in node.args])
        else:
            function = OPERATORS[node.name].function if node.name in OPERATORS else UNARY_FUNCTIONS[node.name]
            value = function(*map(_evaluate_node, node.args))
    except ZeroDivisionError:
        raise OutputError("division by zero") from None
    except (OverflowError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise OutputError("the result is not a finite number")
    return value


def format_formula(node: Node, separator: str = "") -> str:
    """Return infix text that parses back to the same tree, with `separator` between its tokens."""

    def format_operand(operand: Node, min_precedence: int) -> str:
        text = format_formula(operand, separator)
        return separator.join(["(", text, ")"]) if _get_precedence(operand) < min_precedence else text

    match node:
        case Number(text):
            return text
        case Reference(row, column):
            return f"{row}{separator}{column}" if column else row
        case Call("negate", (arg,)):
            return separator.join(["-", format_operand(arg, ATOM_PRECEDENCE)])
        case Call(name, (left, right)) if name in OPERATORS:
            symbol, precedence, _ = OPERATORS[name]
            left_precedence = precedence + (name == "exp")
            # A negative right operand is parenthesized for readability: 2-(-6).
            right_precedence = ATOM_PRECEDENCE if _get_precedence(right) == NEGATION_PRECEDENCE else precedence + 1
            tokens = [format_operand(left, left_precedence), symbol, format_operand(right, right_precedence)]
            return separator.join(tokens)
        case Call(name, args):
            arguments = f"{separator}, ".join(format_formula(arg, separator) for arg in args)
            return separator.join([name, "(", arguments, ")"])


def format_as_calls(node: Node) -> str:
    """Return nested calls, as in FinQA's programs: `divide(subtract(450, 400), 400)`."""
    if isinstance(node, Call):
        return f"{node.name}({', '.join(map(format_as_calls, node.args))})"
    return format_formula(node)


def _get_precedence(node: Node) -> int:
    match node:
        case Call(name) if name in OPERATORS:
            return OPERATORS[name].precedence
        case Call("negate"):
            return NEGATION_PRECEDENCE
        case Number(text) if text.startswith("-"):
            return NEGATION_PRECEDENCE
    return ATOM_PRECEDENCE
