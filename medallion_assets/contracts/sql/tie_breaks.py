"""Finds where ties in an order could decide a query's result, and settles them one way or the other.

If the query gives the same rows with its ties settled both ways, no tie matters.
"""

from collections.abc import Iterator
from typing import Literal

from sqlglot import Token, TokenType, exp

from medallion_assets.contracts.sql import spans
from medallion_assets.contracts.sql.queries import CodeFaults, Query
from medallion_assets.contracts.sql.spans import Span

Direction = Literal["ASC", "DESC"]
DIRECTIONS: tuple[Direction, ...] = ("ASC", "DESC")
COLLECTING = ("collect_list", "collect_set", "array_agg")
GO_BY_POSITION = (
    *("row_number", "ntile", "lag", "lead", "nth_value", "first", "first_value", "last", "last_value"),
    *("collect_list", "array_agg"),
)

_Edits = Iterator[tuple[Span, str]]
_IGNORING_ORDER = ("sort_array", "array_sort", "size", "array_size", "cardinality", "array_contains")
_AROUND_A_CALL = (exp.Filter, exp.IgnoreNulls, exp.RespectNulls)
# As JSON, since a hash skips NULLs.
_ROW_HASH = "xxhash64(to_json(struct(*)))"
# Where Spark takes no `*`, ties go by the order in which the rows come.
_ARRIVAL = "monotonically_increasing_id()"


def with_ties_settled(query: Query, direction: Direction) -> str:
    """The text is unchanged if nothing in it could turn on a tie."""
    edits = [*_in_windows(query, direction), *_in_limits(query, direction), *_in_aggregates(query, direction)]
    return spans.splice(query.text, edits)


def unordered(query: Query) -> CodeFaults:
    """The places that go by an order which no further column could settle."""
    for window in _windows_by_position(query):
        definition = definition_of(window)
        if not definition.args.get("order"):
            yield query.line_of(window), "this window goes by the order of its rows. Give it an ORDER BY."
        elif _has_a_range_of_values(definition):
            yield query.line_of(window), "rows in this RANGE can tie. Use ROWS, or min_by() or max_by()."
    for limited, clause in _limits(query):
        if not limited.args.get("order"):
            yield query.line_of(clause), "this picks rows by chance. Put an ORDER BY right before it."


def window_of(call: exp.Expr) -> exp.Window | None:
    """The window over which the function is called."""
    while isinstance(call.parent, _AROUND_A_CALL):
        call = call.parent
    return call.parent if isinstance(call.parent, exp.Window) and call.arg_key == "this" else None


def definition_of(window: exp.Window) -> exp.Window:
    """For `OVER name`, what the WINDOW clause says under that name."""
    name = window.text("alias").lower()
    select = window.find_ancestor(exp.Select)
    named = (select.args.get("windows") or []) if select else []
    return next((each for each in named if name and each.name.lower() == name), window)


def is_order_ignored(collecting: exp.Expr) -> bool:
    """Whether the array that the call collects is sorted, or only counted."""
    whole = window_of(collecting) or collecting
    while whole.parent and (
        isinstance(whole.parent, _AROUND_A_CALL) or spans.call_name(whole.parent) == "array_distinct"
    ):
        whole = whole.parent
    return spans.call_name(spans.consumer(whole)) in _IGNORING_ORDER


def is_aggregating(select: exp.Select) -> bool:
    if select.args.get("group") or select.args.get("having"):
        return True
    aggregates = [found for each in select.expressions for found in each.find_all(exp.AggFunc)]
    return any(each.find_ancestor(exp.Select) is select and not window_of(each) for each in aggregates)


def _windows_by_position(query: Query) -> Iterator[exp.Window]:
    for call in query.tree.walk():
        name = spans.call_name(call)
        window = window_of(call) if name else None
        if window is None:
            continue
        needs_positions = name in GO_BY_POSITION and not (name in COLLECTING and is_order_ignored(call))
        if needs_positions or _counts_rows(definition_of(window)):
            yield window


def _counts_rows(window: exp.Window) -> bool:
    """Whether its frame is ROWS, and less than the whole partition."""
    frame = window.args.get("spec")
    if not frame or str(frame.args.get("kind")).upper() != "ROWS":
        return False
    return _bounds(frame) != ["UNBOUNDED", "UNBOUNDED"]


def _has_a_range_of_values(window: exp.Window) -> bool:
    """As `RANGE 7 PRECEDING` is. Spark takes only one column for its order."""
    frame = window.args.get("spec")
    if not frame or str(frame.args.get("kind")).upper() != "RANGE":
        return False
    return not set(_bounds(frame)) <= {"UNBOUNDED", "CURRENT ROW"}


def _bounds(frame: exp.WindowSpec) -> list[str]:
    return [str(frame.args.get(side) or "CURRENT ROW").upper() for side in ("start", "end")]


def _in_windows(query: Query, direction: Direction) -> _Edits:
    """A named window is written out, since a rank that shares it must keep its ties."""
    for window in _windows_by_position(query):
        definition = definition_of(window)
        tie_break = f", {_row_identity(window)} {direction}"
        last = _token_ending_at(query, spans.required_span(window).end)
        if definition is window:
            yield _insertion(query, _end_of_order(query.tokens[:last], window)), tie_break
            continue
        # The name is followed by AS and the bracket.
        opening = _token_ending_at(query, definition.this.meta["end"] + 1) + 2
        inside = query.tokens[opening + 1 : _closing(query.tokens, opening)]
        cut = _end_of_order(inside, definition)
        written_out = (
            f"({query.text[inside[0].start : cut]}{tie_break} {query.text[cut : inside[-1].end + 1]})"
        )
        over = max(index for index in range(last) if query.tokens[index].token_type is TokenType.OVER)
        yield Span(query.text, query.tokens[over + 1].start, query.tokens[last].end + 1), written_out


def _row_identity(window: exp.Window) -> str:
    select = window.find_ancestor(exp.Select)
    if select is None or not any(window is found for each in select.expressions for found in each.walk()):
        return _ARRIVAL
    # Nor does Spark take a `*` beside a GROUP BY that goes by position.
    group = select.args.get("group")
    if group and any(each.is_int for each in group.find_all(exp.Literal)):
        return _ARRIVAL
    return f"max({_ROW_HASH})" if is_aggregating(select) else _ROW_HASH


def _end_of_order(inside: list[Token], window: exp.Window) -> int:
    """The last of the tokens `inside` stands before the window's closing bracket."""
    if not window.args.get("spec"):
        return inside[-1].end + 1
    frame = max(
        at for at, token in enumerate(inside) if token.token_type in (TokenType.ROWS, TokenType.RANGE)
    )
    return inside[frame - 1].end + 1


def _limits(query: Query) -> Iterator[tuple[exp.Query, exp.Expr]]:
    """Each query that is cut short, with its LIMIT or else its OFFSET."""
    for limited in query.tree.find_all(exp.Query):
        clause = limited.args.get("limit") or limited.args.get("offset")
        if clause and not isinstance(limited.parent, exp.Exists):
            yield limited, clause


def _in_limits(query: Query, direction: Direction) -> _Edits:
    for limited, clause in _limits(query):
        if limited.args["order"].expressions[0].name.upper() == "ALL":
            continue
        columns = [_ARRIVAL] if limited.is_star else [str(place + 1) for place in range(len(limited.selects))]
        keyword = max(token.start for token in query.tokens if token.start < query.start_of(clause))
        yield _insertion(query, keyword), "".join(f", {column} {direction}" for column in columns)


def _in_aggregates(query: Query, direction: Direction) -> _Edits:
    for call in query.tree.find_all(exp.ArgMin, exp.ArgMax, exp.Mode):
        operands = spans.operands(call)
        if isinstance(call, exp.Mode):
            if len(operands) == 1 and not isinstance(call.parent, exp.WithinGroup):
                value = spans.source(operands[0])
                yield spans.required_span(call), f"mode() WITHIN GROUP (ORDER BY {value} {direction})"
        # A call with too few arguments is left for Spark to refuse.
        elif len(operands) == 2:
            value, order = map(spans.source, operands)
            hashed = f"xxhash64(to_json(named_struct('value', {value})))"
            tie_break = hashed if direction == "ASC" else f"~{hashed}"
            rank = f"named_struct('first', {order}, 'second', {tie_break})"
            yield spans.required_span(operands[1]), f"if(({order}) IS NULL, NULL, {rank})"


def _insertion(query: Query, position: int) -> Span:
    return Span(query.text, position, position)


def _token_ending_at(query: Query, end: int) -> int:
    return next(index for index, token in enumerate(query.tokens) if token.end + 1 == end)


def _closing(tokens: list[Token], opening: int) -> int:
    depth = 0
    for index in range(opening, len(tokens)):
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(tokens[index].token_type, 0)
        if depth == 0:
            break
    return index
