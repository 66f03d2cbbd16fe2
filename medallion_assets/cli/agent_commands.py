"""`assay mcp`: the read-only agent, over standard input and output."""

from collections.abc import Sequence
from threading import Lock
from typing import TYPE_CHECKING

from medallion_assets.cli.console import HERE, Directory
from resources import clock

if TYPE_CHECKING:
    from certification import Decision
    from resources.evidence import StoredDecision


def mcp(directory: Directory = HERE) -> None:
    """Serve read-only tools about this project's certificates to an MCP client."""
    from medallion_assets.assurance.agent.server import Agent, build_server
    from medallion_assets.assurance.standing import Standing, standings_of
    from medallion_assets.lakehouse.workspace import Workspace

    one_at_a_time = Lock()

    # The server may run for days, so each call reads the project's files again. For the same reason it
    # takes no seat in a warm engine, which could then never end.
    def products() -> list[str]:
        return list(Workspace.open(directory).project.products)

    def what_if(product: str) -> "Decision":
        from medallion_assets.assurance.certify import what_if as decide

        with one_at_a_time:
            return decide(Workspace.open(directory), product, clock.now())

    def judge(decisions: Sequence["StoredDecision"]) -> list[Standing]:
        return standings_of(Workspace.open(directory), decisions, clock.now())

    agent = Agent(Workspace.open(directory).evidence, products, what_if, judge)
    build_server(agent).run("stdio")
