"""Reward matrices: row = the room you are in, column = the room you enter, NaN = no door."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dqn_jax.errors import InputError

MAX_ROOMS = 200


class Rooms(NamedTuple):
    names: list[str]
    rewards: np.ndarray


def six_rooms() -> Rooms:
    rewards = np.full((6, 6), np.nan)
    for a, b in ((0, 4), (1, 3), (1, 5), (2, 3), (3, 4), (4, 5), (5, 5)):
        rewards[a, b], rewards[b, a] = 100 * (b == 5), 100 * (a == 5)
    return Rooms(list("012345"), rewards)


def read(file: str) -> Rooms:
    """A square CSV table, optionally with the rooms' names above it, or above and beside it."""
    try:
        text = Path(file).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read {file}, which must be a UTF-8 CSV file: {error}") from None
    lines = text.splitlines()
    delimiter = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    table = enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), start=1)
    rows = {number: [cell.strip() for cell in cells] for number, cells in table if len(cells) > 1}
    rows = _without_padding(_without_remarks(rows))
    if not 2 <= len(rows) <= MAX_ROOMS + 1:
        raise InputError(f"{file} has {len(rows)} rows of comma-separated cells; it needs 2 to {MAX_ROOMS} rooms.")

    (top, header), *body = rows.items()
    names = [str(room) for room in range(len(rows))]
    above, beside = [name.casefold() for name in header[1:]], [cells[0].casefold() for _, cells in body]
    order = list(range(len(rows)))
    if _are_names(above) and _are_names(beside):
        if sorted(above) != sorted(beside):
            odd = ", ".join(map(repr, sorted(set(above) ^ set(beside))))
            raise InputError(
                f"{file}: the names on line {top} and in the first column differ in {odd}. Make them match."
            )
        names, rows = [cells[0] for _, cells in body], {number: cells[1:] for number, cells in body}
        order = [above.index(name) for name in beside]
    elif _are_names(header) and len(header) == len(body):
        names, rows = header, dict(body)
    for number, cells in rows.items():
        if len(cells) != len(rows):
            raise InputError(
                f"{file}, line {number}: {len(cells)} cells, but the table that starts on line {top} has {len(rows)} "
                "rows. It needs one row and one column per room, and nothing else."
            )
    rewards = np.array(
        [[_reward(cell, f"{file}, line {number}", delimiter) for cell in cells] for number, cells in rows.items()]
    )
    return Rooms(names, rewards[:, order[: len(names)]])


def _without_remarks(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Drops titles, notes and `sep=` lines: rows that hold only words in the first cell, unless those name a room."""
    elsewhere = {cell.casefold() for cells in rows.values() for cell in cells[1:]}

    def is_remark(first: str, *rest: str) -> bool:
        words = re.search(r"[^\W\d_]{2}", first) and not any(rest) and first.casefold() not in elsewhere
        return bool(words) or first.startswith("# ")

    return {number: cells for number, cells in rows.items() if not is_remark(*cells)}


def _without_padding(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Spreadsheets add empty rows and columns. Empty ones that square the table are rooms without doors."""
    filled = {number: cells for number, cells in rows.items() if any(cells)}
    if all(len(cells) == len(rows) for cells in rows.values()):
        return rows
    width = max((i + 1 for cells in filled.values() for i, cell in enumerate(cells) if cell), default=0)
    return {number: cells[:width] for number, cells in filled.items()}


def _are_names(cells: list[str]) -> bool:
    counted = [[str(first + i) for i in range(len(cells))] for first in (0, 1)]
    words = all(any(letter.isalpha() for letter in cell) for cell in cells) and len(set(cells)) == len(cells)
    return len(cells) > 1 and (words or cells in counted)


def _reward(cell: str, place: str, delimiter: str) -> float:
    text = cell.replace("\N{MINUS SIGN}", "-") or "-1"
    # Spreadsheets that write a decimal comma separate cells by semicolons, and thousands by points.
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}[,.]\d{3}", text) and ("," in text or delimiter == ";"):
        whole, decimal = re.sub("[,.]", "", text), text.replace(",", ".") + "0"
        raise InputError(f"{place}: {cell!r} can be read in two ways. Write {whole} or {decimal}.")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.inf
    if not math.isfinite(value):
        raise InputError(
            f"{place}: {cell!r} is not a reward. Write a number like 1000.5, or -1 for no door. If it is a name, give "
            "each room's name once in the first row, and once in the first column."
        )
    return math.nan if value == -1 else value
