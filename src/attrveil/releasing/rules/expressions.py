"""Arithmetic on columns, and comparisons of it: parsed from a rule's text, and never executed.

Dates and times count in days, as in a spreadsheet.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from keyword import iskeyword
from typing import Any

import numpy as np

from attrveil.core.cells import match_column
from attrveil.core.errors import InputError, unknown_name
from attrveil.core.limits import MAX_RULE_LETTERS
from attrveil.core.table import ColumnType
from attrveil.inputs.dates import DAY

Amounts = Mapping[int, np.ndarray] | np.ndarray  # the values of each column, by its place


def _completed_years(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    def stamp(days: np.ndarray) -> np.ndarray:
        dates = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
        months = dates.astype("datetime64[M]")
        return months.astype(np.int64) * 32 + (dates - months).astype(np.int64)

    return np.where(np.isfinite(start + end), (stamp(end) - stamp(start)) // (12 * 32), np.nan)


def _add_months(days: np.ndarray, months: np.ndarray) -> np.ndarray:
    """The same day of a later month, or that month's last day if it is shorter."""
    dates = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
    own = dates.astype("datetime64[M]")
    later = own + np.nan_to_num(months, posinf=0, neginf=0).round().astype(np.int64)
    ends = np.minimum(later + (dates - own), (later + 1) - np.timedelta64(1, "D"))
    return np.where(np.isfinite(months), days + (ends - dates).astype(np.int64), np.nan)


def _calendar_part(part: str, days: np.ndarray) -> np.ndarray:
    dates = np.floor(np.nan_to_num(days)).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    year, month = np.divmod(months.astype(np.int64), 12)
    values = {"year": year + 1970, "month": month + 1, "day": (dates - months).astype(np.int64) + 1}
    return np.where(np.isfinite(days), values[part], np.nan)


CALENDAR_PARTS = ("year", "month", "day")
_OPERATORS: dict[str, tuple[type, int, Callable[..., Any]]] = {  # with how tightly each binds
    "+": (ast.Add, 1, np.add),
    "-": (ast.Sub, 1, np.subtract),
    "*": (ast.Mult, 2, np.multiply),
    "/": (ast.Div, 2, np.divide),
    "//": (ast.FloorDiv, 2, np.floor_divide),
    "%": (ast.Mod, 2, np.mod),
    "**": (ast.Pow, 3, np.power),
}
_FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {  # with the number of operands
    "log": (1, np.log),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "years": (2, _completed_years),
    "add_months": (2, _add_months),
    **{part: (1, partial(_calendar_part, part)) for part in CALENDAR_PARTS},
}
_RELATIONS = {ast.Eq: "=", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_FORM = (
    "Write a comparison of columns and numbers, such as total = price * quantity or end >= start, "
    "with backticks around a name that holds spaces or signs."
)


@dataclass(frozen=True)
class Expression:
    """A number, a column, or an operator or a function with its operands."""

    operator: str
    operands: tuple["Expression", ...] = ()
    number: float = 0.0  # for a column, its unit
    place: int = -1

    def __call__(self, amounts: Amounts) -> np.ndarray:
        """Not finite where an input is blank."""
        if self.operator == "column":
            return amounts[self.place] / self.number
        if self.operator == "number":
            return np.asarray(self.number)
        apply = (_FUNCTIONS.get(self.operator) or _OPERATORS[self.operator])[-1]
        with np.errstate(all="ignore"):
            return np.asarray(apply(*(operand(amounts) for operand in self.operands)))

    @cached_property
    def inputs(self) -> list[int]:
        """A column is listed as often as it occurs."""
        own = [self.place] if self.operator == "column" else []
        return own + [j for operand in self.operands for j in operand.inputs]

    def then(self, operator: str, other: "Expression | float") -> "Expression":
        return Expression(
            operator, (self, other if isinstance(other, Expression) else number(other))
        )

    def text(self, names: Sequence[str], digits: int = 6, binding: int = 0) -> str:
        if self.operator == "column":
            name = names[self.place]
            return name if name.isidentifier() and not iskeyword(name) else f"`{name}`"
        if self.operator == "number":
            shown = f"{self.number:.{digits}g}"
            return f"({shown})" if self.number < 0 and binding > 2 else shown
        if self.operator == "years" and self.operands[1].operator == "number":
            day = np.datetime64(int(self.operands[1].number), "D")
            return f"years({self.operands[0].text(names, digits)}, {day})"
        if self.operator in _FUNCTIONS:
            operands = ", ".join(operand.text(names, digits) for operand in self.operands)
            return f"{self.operator}({operands})"
        own = _OPERATORS[self.operator][1]
        left = self.operands[0].text(names, digits, own + (self.operator == "**"))
        shown = f"{left} {self.operator} {self.operands[1].text(names, digits, own + 1)}"
        return f"({shown})" if own < binding else shown


def number(value: float) -> Expression:
    return Expression("number", number=float(value))


def amount_of(columns: Sequence[ColumnType], place: int) -> Expression:
    unit = DAY if columns[place].kind in ("date", "time") else 1.0
    return Expression("column", number=unit, place=place)


def polynomial(terms: Sequence[tuple[float, Mapping[Expression, float]]]) -> Expression:
    """The sum of these terms, each a factor and the power of each column, as a person writes it."""

    def product(factor: float, powers: Mapping[Expression, float]) -> Expression:
        is_implied = factor == 1 and any(power > 0 for power in powers.values())
        parts = [] if is_implied else [("*", number(factor))]
        for column, power in sorted(powers.items(), key=lambda item: item[1] < 0):
            part = column if abs(power) == 1 else column.then("**", abs(power))
            parts.append(("*" if power > 0 else "/", part))
        return reduce(lambda left, part: left.then(*part), parts[1:], parts[0][1])

    first, *rest = sorted(
        (term for term in terms if term[0]), key=lambda term: (not term[1], term[0] < 0)
    )
    return reduce(
        lambda left, term: left.then("+" if term[0] > 0 else "-", product(abs(term[0]), term[1])),
        rest,
        product(*first),
    )


@dataclass(frozen=True)
class Comparison:
    left: Expression
    relation: str
    right: Expression
    tolerance: float = 0.0  # of an equation, for the rounding of its left side

    @property
    def inputs(self) -> list[int]:
        return self.left.inputs + self.right.inputs

    def broken(self, amounts: Amounts, relative: float = 0.0) -> np.ndarray:
        """A row with a blank or a word in one of the columns breaks nothing."""
        left, right = self.left(amounts), self.right(amounts)
        with np.errstate(invalid="ignore"):
            excess = left - right
            slack = (relative + 1e-12) * np.abs(np.nan_to_num(left, posinf=0, neginf=0))
            slack += self.tolerance + 1e-12
            allowed = (excess < -slack) & (self.relation in ("<", "<=", "!="))
            allowed |= (excess > slack) & (self.relation in (">", ">=", "!="))
            allowed |= (np.abs(excess) <= slack) & (self.relation in ("=", "<=", ">="))
        return ~allowed & np.all([np.isfinite(amounts[j]) for j in self.inputs], axis=0)

    def tightened(self, amounts: Amounts) -> "Comparison":
        """With half the tolerance, if the table rounds to the nearest and not down or up."""
        tight = replace(self, tolerance=0.502 * self.tolerance)
        return tight if np.mean(tight.broken(amounts) != self.broken(amounts)) < 0.01 else self

    def solved_for(self, place: int) -> Expression | None:
        """What that column equals, if it occurs once and the steps around it can be undone."""
        if self.relation != "=" or self.inputs.count(place) != 1:
            return None
        side, value = (self.left, self.right)[:: 1 if place in self.left.inputs else -1]
        while side.operator != "column":
            if side.operator == "log":
                side, value = side.operands[0], number(np.e).then("**", value)
                continue
            operator, is_first = side.operator, place in side.operands[0].inputs
            side, other = side.operands[:: 1 if is_first else -1]
            if operator in ("+", "*") or (is_first and operator in ("-", "/")):
                value = value.then({"+": "-", "*": "/", "-": "+", "/": "*"}[operator], other)
            elif operator in ("-", "/"):
                value = other.then(operator, value)
            elif operator == "**" and is_first:
                value = value.then("**", number(1).then("/", other))
            else:
                return None
        return value

    def text(self, names: Sequence[str], digits: int = 6) -> str:
        return f"{self.left.text(names, digits)} {self.relation} {self.right.text(names, digits)}"


def parse_rule(text: str, columns: Sequence[ColumnType]) -> list[Comparison]:
    """A chain, such as 0 <= paid <= total, gives several."""
    if len(text) > MAX_RULE_LETTERS:
        raise InputError(f"A rule has {len(text):,} letters, and the limit is {MAX_RULE_LETTERS}.")
    names, quoted = [column.name for column in columns], re.findall("`([^`]*)`", text)
    numbered = iter(range(len(quoted)))
    plain = re.sub("`[^`]*`", lambda _: f" _quoted_{next(numbered)} ", text).replace("^", "**")
    spelt = {f"_quoted_{at}": name for at, name in enumerate(quoted)}
    unreadable = InputError(f"The rule '{text}' cannot be read. {_FORM}")
    operators = {kind: sign for sign, (kind, _, _) in _OPERATORS.items()}

    def read(node: ast.expr) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
                return number(value)
            case ast.Name(id=name):
                if (found := match_column(spelt.get(name, name), names)) is None:
                    cause = unknown_name("column", spelt.get(name, name), names)
                    raise InputError(
                        f"The rule '{text}' cannot use hidden or dropped columns, or those of a "
                        f"public table. {cause}"
                    )
                if not len(columns[names.index(found)].amounts):
                    raise InputError(f"In the rule '{text}', '{found}' holds no numbers or dates.")
                return amount_of(columns, names.index(found))
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                inner = read(operand)
                is_number = inner.operator == "number"
                return number(-inner.number) if is_number else number(-1).then("*", inner)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in operators:
                return read(left).then(operators[type(op)], read(right))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in _FUNCTIONS:
                if len(args) == _FUNCTIONS[name][0]:
                    return Expression(name, tuple(map(read, args)))
        raise unreadable

    try:
        tree = ast.parse(re.sub("(?<![<>=!])=(?!=)", "==", plain).strip(), mode="eval").body
    except (SyntaxError, ValueError, MemoryError) as error:  # the last is for deep brackets
        raise unreadable from error
    if not isinstance(tree, ast.Compare) or any(type(op) not in _RELATIONS for op in tree.ops):
        raise unreadable
    sides = pairwise(map(read, [tree.left, *tree.comparators]))
    found = [
        Comparison(left, _RELATIONS[type(op)], right)
        for op, (left, right) in zip(tree.ops, sides, strict=True)
    ]
    if not all(rule.inputs for rule in found):
        raise unreadable
    return found
