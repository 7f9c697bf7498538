"""Parsers from a setting's text to its value. Each raises ValueError with what it expected."""

import itertools
import math
import os
import re
from collections.abc import Callable
from typing import Any

from dqn_jax.errors import suggestion

type Parser = Callable[[str], Any]

MAX_COUNT = 2_000_000_000  # counters on the device are int32
MAX_SEEDS = 10_000


def as_text(value: Any, separator: str = ",") -> str:
    """The text that a parser reads back as `value`."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | list | range):
        return separator.join(as_text(item, ":") for item in value)
    return str(value)


def number(low: float = -math.inf, high: float = math.inf, *, above: bool = False) -> Parser:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            raise ValueError("expected a number such as 0.5, 1e6 or 1_000_000") from None
        if not math.isfinite(value):
            raise ValueError("expected a finite number")
        if value < low or (above and value == low):
            raise ValueError(f"must be {'above' if above else 'at least'} {low:,}")
        if value > high:
            raise ValueError(f"must be at most {high:,}")
        return value

    return parse


def integer(low: int = 0, high: int = MAX_COUNT) -> Parser:
    def parse(text: str) -> int:
        value = number(low, high)(text)
        if not value.is_integer() or re.fullmatch(r"\d+\.\d{3}", text):  # 50.000 may mean fifty thousand
            raise ValueError("expected a whole number such as 50000, 5e4 or 50_000")
        return int(value)

    return parse


def boolean(text: str) -> bool:
    return choice("true", "false")(text) == "true"


def choice(*names: str) -> Parser:
    def parse(text: str) -> str:
        if text.lower() not in names:
            raise ValueError(f"expected one of {', '.join(names)}.{suggestion(text, names)}")
        return text.lower()

    return parse


def string(text: str) -> str:
    if text.startswith("--"):
        raise ValueError("the value is missing")
    return text


def path(text: str) -> str:
    return os.path.expanduser(string(text))


def optional(parse: Parser) -> Parser:
    return lambda text: None if text.lower() in ("", "auto", "none") else parse(text)


def several(parse: Parser) -> Parser:
    return lambda text: tuple(parse(item.strip()) for item in text.split(",")) if text else ()


def row_range(text: str) -> str:
    if not text:
        return text
    match = re.fullmatch(r"(\d+):(\d+)", text)
    if not match or not int(match[1]) + 16 <= int(match[2]) <= 210:
        raise ValueError("expected TOP:BOTTOM, at least 16 rows within 0:210, such as 34:194")
    return text


def schedule(text: str) -> tuple[tuple[int, float], ...]:
    """`step:value` points with values from 0 to 1; a bare number is a constant."""
    pairs = [item.split(":") for item in (text if ":" in text else f"0:{text}").split(",")]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError("expected a number, or step:value points such as 50000:1,1050000:0.1")
    points = tuple((integer()(step.strip()), number(0, 1)(value)) for step, value in pairs)
    if any(earlier[0] >= later[0] for earlier, later in itertools.pairwise(points)):
        raise ValueError("the steps must rise from each point to the next")
    return points


def seed_list(text: str) -> tuple[int, ...]:
    seeds: list[int] = []
    for item in several(str)(text):
        match = re.fullmatch(r"(\d+)(?:\s*-\s*(\d+))?", item)
        span = range(integer()(match[1]), integer()(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise ValueError("expected seeds such as 0-7 or 1,5,9")
        if len(seeds) + len(span) > MAX_SEEDS:
            raise ValueError(f"at most {MAX_SEEDS:,} seeds")
        seeds.extend(span)
    return tuple(dict.fromkeys(seeds))
