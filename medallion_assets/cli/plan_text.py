"""A plan in words, for a terminal and as Markdown."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from certification.definitions import in_brief
from certification.values import quantity
from medallion_assets.assurance.escapes import one_line
from medallion_assets.assurance.planning.preview import Preview
from medallion_assets.cli import figure_text
from medallion_assets.cli.console import out
from medallion_assets.semantics.figure_moves import FigureMove

_BACKTICKS = re.compile(r"`+")


def print_plan(found: Preview) -> None:
    out.print(_headline(found), style="bold")
    for heading, lines in _lists(found).items():
        if lines:
            out.print(f"\n{heading}", style="bold")
        for line in lines:
            out.print(f"  {line}")
    for heading, moves in _tables(found):
        figure_text.print_moves(heading, moves)


def as_markdown(found: Preview) -> str:
    """All that a user wrote or a file holds is set as code, where it can neither link nor mention anyone."""
    blocks = [f"### Assay plan\n\n**{_headline(found)}**"]
    for heading, lines in _lists(found).items():
        if lines:
            blocks.append("\n".join([f"#### {heading}", "", *(f"- {_code(line)}" for line in lines)]))
    for heading, moves in _tables(found):
        header, rows = figure_text.move_table(moves)
        rule = ["---"] * (len(header) - 3) + ["--:"] * 3
        lines = [_table_row(header), f"| {' | '.join(rule)} |", *map(_table_row, rows)]
        blocks += [f"#### {_code(heading)}", "\n".join(lines), figure_text.beyond_the_table(moves)]
    return "\n\n".join(filter(None, blocks))


def _headline(found: Preview) -> str:
    count = sum(len(moves) for moves in (*found.figures.values(), *found.cells.values()))
    if found.failures:
        figures = "Not all of it can be built, so not every figure is known."
    elif found.is_neutral:
        figures = "No figure moves."
    elif count:
        figures = f"{quantity(count, 'figure moves', 'figures move')}."
    elif found.periods:
        figures = "A closed period would be due for restatement."
    elif found.audiences:
        figures = "A file would list other figures."
    else:
        figures = "Only totals move."
    if found.approvals:
        return f"{figures} {quantity(len(found.approvals), 'approval lapses', 'approvals lapse')}."
    return f"{figures} No approval lapses."


def _lists(found: Preview) -> dict[str, list[str]]:
    return {
        "What can't be built": [f"{name}: {cause}" for name, cause in found.failures.items()],
        "Approvals that lapse": [
            f"{each.metric_contract} for {each.product}, by {each.approver}: {in_brief(each.changes)}"
            for each in found.approvals
        ],
        "Audiences whose files would list other figures": [
            f"{name}: {audience}" for name, audience in found.audiences
        ],
        "Closed periods that would be due for restatement": [
            f"{name}: {period}" for name, period in found.periods
        ],
        "To be registered again": found.registry,
        "Warnings": found.warnings,
        "Built for this": [", ".join(found.built)] if found.built else [],
    }


def _tables(found: Preview) -> Iterator[tuple[str, list[FigureMove]]]:
    for product, figures in found.figures.items():
        tables = {"totals": found.totals.get(product), "cells": found.cells.get(product), "figures": figures}
        for kind, moves in tables.items():
            if moves:
                yield f"{product}: {kind}", moves


def _table_row(cells: Sequence[object]) -> str:
    texts = []
    for cell in cells:
        if isinstance(cell, Decimal):
            texts.append(f"{cell:,f}")
        else:
            # A table takes a bar for the end of a cell, even in code.
            texts.append("" if cell in (None, "") else _code(str(cell)).replace("|", "\\|"))
    return f"| {' | '.join(texts)} |"


def _code(text: str) -> str:
    text = one_line(" ".join(text.split("\n")))
    fence = "`" * (max(map(len, _BACKTICKS.findall(text)), default=0) + 1)
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"
