"""Lays out a decision's gates as a picture that flows from the sources, on the left, to the consumer."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import dist
from operator import itemgetter
from statistics import mean
from typing import NamedTuple

from certification.decision import Decision, GateDecision
from certification.values import GateKind

# Sizes in the units of the SVG. The template reads the public ones.
NODE_WIDTH = 152
NODE_HEIGHT = 46
BADGE_RADIUS = 12
_COLUMN_WIDTH = 216
_ROW_HEIGHT = 68
_MARGIN = 14

# A longer label keeps its first and last characters, with an ellipsis between them.
_LONGEST_LABEL = 22
_LABEL_HEAD = 10
_LABEL_TAIL = _LONGEST_LABEL - _LABEL_HEAD - 1

# How far along its curve a badge may lie, in order of preference.
_BADGE_FRACTIONS = (0.5, 0.35, 0.65, 0.2, 0.8)

# The caption of a node, by the kind of the gate into it.
_LAYERS = {
    GateKind.SOURCE_TO_STAGING: "Bronze",
    GateKind.STAGING_TO_INTERMEDIATE: "Silver",
    GateKind.INTERMEDIATE_TO_MART: "Gold",
    GateKind.MART_TO_CONSUMER: "Report",
}


class Point(NamedTuple):
    x: float
    y: float


class _GridSlot(NamedTuple):
    """A place in a column. `name` is a node's, or the id of a gate that only passes through."""

    name: str
    column: int


@dataclass(frozen=True)
class DiagramNode:
    """The box of a source, a table or the report. `x` and `y` are its top left corner."""

    name: str
    label: str
    layer: str
    version: int | None
    built: bool
    x: float
    y: float


@dataclass(frozen=True)
class DiagramEdge:
    """A gate: an SVG path, and the centre of the badge that shows its number."""

    gate: GateDecision
    number: int
    path: str
    badge: Point


@dataclass(frozen=True)
class Diagram:
    nodes: list[DiagramNode]
    edges: list[DiagramEdge]
    width: float
    height: float


def lay_out(decision: Decision) -> Diagram:
    columns = _columns(decision.gates)
    routes = [_route(gate, columns) for gate in decision.gates]
    anchors = {slot: _anchor(slot.column, row) for slot, row in _rows(routes).items()}

    edges: list[DiagramEdge] = []
    for number, (gate, route) in enumerate(zip(decision.gates, routes, strict=True), start=1):
        shift = _shift(gate, decision.gates)
        points = [Point(anchors[slot].x, anchors[slot].y + shift) for slot in route]
        badge = _badge_centre(points[0], points[1], taken=[edge.badge for edge in edges])
        edges.append(DiagramEdge(gate, number, _svg_path(points), badge))

    nodes = [_node(decision, name, anchors[_GridSlot(name, column)]) for name, column in columns.items()]
    rightmost = max((anchor.x for anchor in anchors.values()), default=0)
    lowest = max((anchor.y for anchor in anchors.values()), default=0)
    return Diagram(nodes, edges, rightmost + NODE_WIDTH + _MARGIN, lowest + NODE_HEIGHT / 2 + _MARGIN)


def _columns(gates: tuple[GateDecision, ...]) -> dict[str, int]:
    """Each node's column: its longest path from a source. One pass does, as gates come in build order."""
    columns: dict[str, int] = {}
    for gate in gates:
        start = columns.setdefault(gate.upstream, 0)
        columns[gate.downstream] = max(columns.get(gate.downstream, 0), start + 1)
    return columns


def _route(gate: GateDecision, columns: dict[str, int]) -> list[_GridSlot]:
    """An edge that skips columns takes a slot in each, so that it never runs behind a node."""
    start = _GridSlot(gate.upstream, columns[gate.upstream])
    end = _GridSlot(gate.downstream, columns[gate.downstream])
    between = [_GridSlot(gate.id, column) for column in range(start.column + 1, end.column)]
    return [start, *between, end]


def _shift(gate: GateDecision, gates: tuple[GateDecision, ...]) -> float:
    """Sets apart the edges that join the same two nodes, as those from a reconciliation that is the mart."""
    parallel = [
        each for each in gates if (each.upstream, each.downstream) == (gate.upstream, gate.downstream)
    ]
    from_middle = parallel.index(gate) - (len(parallel) - 1) / 2
    return from_middle * (2 * BADGE_RADIUS + 4)


def _rows(routes: list[list[_GridSlot]]) -> dict[_GridSlot, float]:
    """Each slot's row: level with the middle of the slots that lead to it, or lower if that row is taken."""
    predecessors: dict[_GridSlot, list[_GridSlot]] = defaultdict(list)
    slots_by_column: dict[int, list[_GridSlot]] = defaultdict(list)
    for route in routes:
        for start, end in pairwise(route):
            predecessors[end].append(start)
        for slot in route:
            if slot not in slots_by_column[slot.column]:
                slots_by_column[slot.column].append(slot)

    rows: dict[_GridSlot, float] = {}
    for column in sorted(slots_by_column):
        wanted = {slot: _middle_row(predecessors[slot], rows) for slot in slots_by_column[column]}
        first_free_row = 0.0
        for slot, wanted_row in sorted(wanted.items(), key=itemgetter(1)):
            rows[slot] = max(wanted_row, first_free_row)
            first_free_row = rows[slot] + 1
    return rows


def _middle_row(slots: list[_GridSlot], rows: dict[_GridSlot, float]) -> float:
    placed = [rows[slot] for slot in slots if slot in rows]
    if not placed:
        return 0.0
    return mean(placed)


def _anchor(column: int, row: float) -> Point:
    """The middle of a slot's left side, where edges end."""
    return Point(_MARGIN + column * _COLUMN_WIDTH, _MARGIN + NODE_HEIGHT / 2 + row * _ROW_HEIGHT)


def _svg_path(anchors: list[Point]) -> str:
    """Straight across each slot, and in an S-curve from its right side to the next."""
    first = anchors[0]
    commands = [f"M{first.x + NODE_WIDTH:g} {first.y:g}"]
    for start, end in pairwise(anchors):
        right_side = start.x + NODE_WIDTH
        middle = (right_side + end.x) / 2
        commands.append(f"H{right_side:g}")
        commands.append(f"C{middle:g} {start.y:g} {middle:g} {end.y:g} {end.x:g} {end.y:g}")
    return " ".join(commands)


def _badge_centre(start: Point, end: Point, taken: list[Point]) -> Point:
    """On the curve between two anchors: at its middle, or as near as is free where edges cross."""
    candidates = [_point_on_curve(start, end, fraction) for fraction in _BADGE_FRACTIONS]
    for candidate in candidates:
        if all(dist(candidate, other) > 2 * BADGE_RADIUS for other in taken):
            return candidate
    return candidates[0]


def _point_on_curve(start: Point, end: Point, fraction: float) -> Point:
    """The cubic Bézier formula, simplified for the control points that `_svg_path` uses."""
    left = start.x + NODE_WIDTH
    width = end.x - left
    height = end.y - start.y
    across = width * (1.5 * fraction * (1 - fraction) + fraction**3)
    down = height * fraction * fraction * (3 - 2 * fraction)
    return Point(left + across, start.y + down)


def _node(decision: Decision, name: str, anchor: Point) -> DiagramNode:
    incoming = [gate for gate in decision.gates if gate.downstream == name]
    if incoming:
        layer = _LAYERS[incoming[0].kind]
        subject = incoming[0].downstream_subject
    else:
        outgoing = [gate for gate in decision.gates if gate.upstream == name]
        layer = "Source"
        subject = outgoing[0].upstream_subject
    return DiagramNode(
        name=name,
        label=_shortened(decision.short_names[name]),
        layer=layer,
        version=subject.version if subject else None,
        built=subject is not None,
        x=anchor.x,
        y=anchor.y - NODE_HEIGHT / 2,
    )


def _shortened(label: str) -> str:
    if len(label) <= _LONGEST_LABEL:
        return label
    return f"{label[:_LABEL_HEAD]}…{label[-_LABEL_TAIL:]}"
