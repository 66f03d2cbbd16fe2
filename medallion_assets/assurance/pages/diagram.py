"""Lays out a decision's gates as a picture that flows from the sources, on the left, to the consumer."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from math import dist
from statistics import mean

from certification.decision import Decision, GateDecision
from certification.values import GateKind

NODE_WIDTH, NODE_HEIGHT, COLUMN, ROW, MARGIN, BADGE = 152, 46, 216, 68, 14, 12
_LAYERS = {
    GateKind.SOURCE_TO_STAGING: "Bronze",
    GateKind.STAGING_TO_INTERMEDIATE: "Silver",
    GateKind.INTERMEDIATE_TO_MART: "Gold",
    GateKind.MART_TO_CONSUMER: "Report",
}

Point = tuple[float, float]
Slot = tuple[str, int]
"""A place in a column: a node's name, or the id of a gate that only passes through."""


@dataclass(frozen=True)
class Node:
    name: str
    label: str
    layer: str
    version: int | None
    built: bool
    x: float
    y: float


@dataclass(frozen=True)
class Edge:
    gate: GateDecision
    number: int
    path: str
    badge: Point


@dataclass(frozen=True)
class Diagram:
    nodes: list[Node]
    edges: list[Edge]
    width: float
    height: float


def lay_out(decision: Decision) -> Diagram:
    columns = _columns(decision.gates)
    routes = [_route(gate, columns) for gate in decision.gates]
    places: dict[Slot, Point] = {
        slot: (MARGIN + slot[1] * COLUMN, MARGIN + NODE_HEIGHT / 2 + row * ROW)
        for slot, row in _rows(routes).items()
    }
    edges: list[Edge] = []
    for number, (gate, route) in enumerate(zip(decision.gates, routes, strict=True), start=1):
        points = [places[slot] for slot in route]
        edges.append(Edge(gate, number, _path(points), _badge(points, [edge.badge for edge in edges])))
    return Diagram(
        nodes=[_node(decision, name, places[name, column]) for name, column in columns.items()],
        edges=edges,
        width=max((x for x, _ in places.values()), default=0) + NODE_WIDTH + MARGIN,
        height=max((y for _, y in places.values()), default=0) + NODE_HEIGHT / 2 + MARGIN,
    )


def _columns(gates: tuple[GateDecision, ...]) -> dict[str, int]:
    """The longest path from a source. One pass is enough, because gates come in flow order."""
    columns: dict[str, int] = {}
    for gate in gates:
        start = columns.setdefault(gate.upstream, 0)
        columns[gate.downstream] = max(columns.get(gate.downstream, 0), start + 1)
    return columns


def _route(gate: GateDecision, columns: dict[str, int]) -> list[Slot]:
    """An edge that skips columns takes a row in each, so that it never runs behind a node."""
    first, last = columns[gate.upstream], columns[gate.downstream]
    return [
        (gate.upstream, first),
        *((gate.id, between) for between in range(first + 1, last)),
        (gate.downstream, last),
    ]


def _rows(routes: list[list[Slot]]) -> dict[Slot, float]:
    """Each slot level with the middle of what feeds it, moved down where that row is taken."""
    feeds: dict[Slot, list[Slot]] = defaultdict(list)
    for route in routes:
        for start, end in pairwise(route):
            feeds[end].append(start)
    slots = list(dict.fromkeys(slot for route in routes for slot in route))
    rows: dict[Slot, float] = {}
    for column in sorted({column for _, column in slots}):
        wanted = {
            slot: mean([rows[feed] for feed in feeds[slot] if feed in rows] or [0.0])
            for slot in slots
            if slot[1] == column
        }
        free = 0.0
        for slot in sorted(wanted, key=wanted.__getitem__):
            rows[slot] = max(wanted[slot], free)
            free = rows[slot] + 1
    return rows


def _path(points: list[Point]) -> str:
    steps = [f"M{points[0][0] + NODE_WIDTH:g} {points[0][1]:g}"]
    for (x0, y0), (x1, y1) in pairwise(points):
        middle = (x0 + NODE_WIDTH + x1) / 2
        steps.append(f"H{x0 + NODE_WIDTH:g} C{middle:g} {y0:g} {middle:g} {y1:g} {x1:g} {y1:g}")
    return " ".join(steps)


def _badge(points: list[Point], taken: list[Point]) -> Point:
    """On the edge's first curve: at its middle, or as near as is free where edges cross."""
    (x0, y0), (x1, y1) = points[:2]
    start, gap = x0 + NODE_WIDTH, x1 - x0 - NODE_WIDTH
    candidates = [
        (start + gap * (1.5 * t * (1 - t) + t**3), y0 + (y1 - y0) * t * t * (3 - 2 * t))
        for t in (0.5, 0.35, 0.65, 0.2, 0.8)
    ]
    free = (one for one in candidates if all(dist(one, other) > 2 * BADGE for other in taken))
    return next(free, candidates[0])


def _node(decision: Decision, name: str, place: Point) -> Node:
    into = next((gate for gate in decision.gates if gate.downstream == name), None)
    subject = (
        into.downstream_subject
        if into
        else next(gate.upstream_subject for gate in decision.gates if gate.upstream == name)
    )
    return Node(
        name=name,
        label=_shortened(decision.short_names[name]),
        layer=_LAYERS[into.kind] if into else "Source",
        version=subject.version if subject else None,
        built=subject is not None,
        x=place[0],
        y=place[1] - NODE_HEIGHT / 2,
    )


def _shortened(label: str, longest: int = 22) -> str:
    return label if len(label) <= longest else f"{label[:10]}…{label[11 - longest :]}"
