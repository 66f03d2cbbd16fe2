"""Figures, their moves and their traces, for a terminal."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from certification.values import quantity
from medallion_assets.assurance.escapes import one_line
from medallion_assets.assurance.inquiry.figure_diff import DefinitionCause, FigureDiff
from medallion_assets.assurance.tracing.figure_trace import FigureTrace
from medallion_assets.cli.console import err, out, print_table, short_name
from medallion_assets.semantics.figure_moves import FigureMove
from medallion_assets.semantics.figures import Figures

_ROWS_SHOWN = 50
_CAUSES_SHOWN = 20
_LINES_SHOWN = 12
_LONGEST_VALUES = 90


def print_figures(figures: Figures, period: str) -> None:
    """A period's rows, and then its totals."""
    rows = figures.named_rows(period)
    lines = [
        [
            *(row[name] for name in figures.dimensions),
            *(_cell(figures, name, row[name]) for name in figures.measures),
        ]
        for row in rows[:_ROWS_SHOWN]
    ]
    print_table([*figures.dimensions, *figures.measures], lines)
    if rows[_ROWS_SHOWN:]:
        out.print(f"And {quantity(len(rows) - _ROWS_SHOWN, 'more row')}.")

    totals = []
    for measure in figures.measures:
        for currency, total in figures.totals_of(period, measure).items():
            totals.append(
                [f"{measure} ({currency})" if currency else measure, _cell(figures, measure, total)]
            )
    out.print()
    print_table([f"All {quantity(len(rows), 'row')}", "Total"], totals)


def _cell(figures: Figures, measure: str, value: Any) -> Any:
    number = figures.number(measure, value)
    return value if number is None else number


def move_table(moves: Sequence[FigureMove]) -> tuple[list[str], list[list[Any]]]:
    """The header and the first rows."""
    shown = moves[:_ROWS_SHOWN]
    dimensions = list(dict.fromkeys(name for move in shown for name in move.dimensions))
    rows = []
    for move in shown:
        values = [move.before, move.after]
        if move.difference is not None:
            values = [None if value is None else Decimal(str(value)) for value in values]
        rows.append([*map(move.dimensions.get, dimensions), move.measure, *values, move.difference])
    return [*dimensions, "Measure", "Before", "After", "Difference"], rows


def beyond_the_table(moves: Sequence[FigureMove]) -> str:
    hidden = len(moves) - _ROWS_SHOWN
    return f"And {hidden:,} more. --json lists all." if hidden > 0 else ""


def print_moves(heading: str, moves: Sequence[FigureMove]) -> None:
    if moves:
        out.print(f"\n{heading}", style="bold")
        print_table(*move_table(moves))
    if more := beyond_the_table(moves):
        out.print(more)


def print_diff(diff: FigureDiff) -> None:
    since = f"decision {diff.before.stored.sequence}"
    if diff.revision:
        since = f"revision {diff.revision} ({since})"
    subject = ", ".join(filter(None, (diff.after.product_name, diff.period)))
    count = quantity(len(diff.figures), "figure has", "figures have") if diff.figures else "No figure has"
    out.print(f"{subject}: from {since} to decision {diff.after.stored.sequence}. {count} moved.")
    print_moves("Figures", diff.figures)
    print_moves("Totals", diff.totals)
    if diff.causes:
        out.print("\nWhat changed upstream", style="bold")
    for cause in diff.causes[:_CAUSES_SHOWN]:
        out.print(one_line(cause.in_words()))
        lines = cause.lines if isinstance(cause, DefinitionCause) else ()
        for line in lines[:_LINES_SHOWN]:
            out.print(f"  {line}")
        if lines[_LINES_SHOWN:]:
            out.print(f"  And {quantity(len(lines) - _LINES_SHOWN, 'more line')}. --json lists all.")
    if diff.causes[_CAUSES_SHOWN:]:
        out.print(f"And {len(diff.causes) - _CAUSES_SHOWN:,} more. --json lists all.")


def print_trace(trace: FigureTrace) -> None:
    for warning in trace.warnings:
        err.print(f"Warning: {warning}")
    value = f"{trace.value:,f}" if isinstance(trace.value, Decimal) else trace.value
    headline = f"\n{trace.measure} is {'empty' if value is None else value}"
    if trace.parts:
        out.print(f"{headline}, from {' and '.join(part.measure for part in trace.parts)}.", style="bold")
    else:
        out.print(f"{headline}, from {quantity(trace.row_count, 'row')}.", style="bold")
    if trace.rows:
        _print_rows(trace)
    if trace.groups:
        _print_groups(trace)
    for part in trace.parts:
        print_trace(part)


def _print_rows(trace: FigureTrace) -> None:
    lines = []
    for row in trace.rows:
        share = Decimal(str(row["contribution"])) if trace.adds_up else row["value"]
        held = row.get("note") or _in_brief(row["values"])
        lines.append([short_name(row["dataset"]), row["file"], row.get("cell") or row["row"], share, held])
    if hidden := trace.row_count - sum("note" not in row for row in trace.rows):
        lines.append(
            [quantity(hidden, "more row"), None, None, trace.not_listed, "--limit or --json shows them"]
        )
    print_table(["Dataset", "File", "Row", "Contribution" if trace.adds_up else "Value", "Holds"], lines)


def _print_groups(trace: FigureTrace) -> None:
    out.print(
        "\nThose rows do not say which file they came from. They are made of these groups of their inputs:"
    )
    lines = [
        [
            short_name(each.dataset),
            _in_brief(each.group),
            each.rows,
            _in_brief(each.amounts),
            ", ".join(each.files),
        ]
        for each in trace.groups[:_ROWS_SHOWN]
    ]
    print_table(["Input", "Group", "Rows", "Amounts", "Files"], lines)
    if trace.groups[_ROWS_SHOWN:]:
        out.print(f"And {len(trace.groups) - _ROWS_SHOWN:,} more. --json lists all.")


def _in_brief(values: dict[str, Any]) -> str:
    text = ", ".join(f"{name} {value}" for name, value in values.items())
    return text if len(text) <= _LONGEST_VALUES else f"{text[:_LONGEST_VALUES]}…"
