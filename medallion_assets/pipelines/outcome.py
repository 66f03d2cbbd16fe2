"""What a pipeline has to say about its work."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    """`problems` make a run exit 1 although its data may flow on; `warnings` do not."""

    summary: str = "up to date"
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
