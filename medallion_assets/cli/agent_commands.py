"""`assay mcp`: the read-only agent, over standard input and output."""

from collections.abc import Sequence
from threading import Lock
from typing import TYPE_CHECKING

from medallion_assets.cli.console import HERE, Directory, open_workspace
from resources import clock

if TYPE_CHECKING:
    from certification import Decision
    from resources.evidence import StoredDecision


def mcp(directory: Directory = HERE) -> None:
    """Serve read-only tools about this project's certificates to an MCP client."""
    from medallion_assets.assurance.agent.server import Agent, build_server
    from medallion_assets.assurance.standing import Standing, standings_of

    one_at_a_time = Lock()

    # The server may run for days, so each call reads the project's files again.
    def products() -> list[str]:
        return list(open_workspace(directory).project.products)

    def what_if(product: str) -> "Decision":
        from medallion_assets.assurance.certify import what_if as decide

        with one_at_a_time:
            return decide(open_workspace(directory), product, clock.now())

    def judge(decisions: Sequence["StoredDecision"]) -> list[Standing]:
        return standings_of(open_workspace(directory), decisions, clock.now())

    agent = Agent(open_workspace(directory).evidence, products, what_if, judge)
    build_server(agent).run("stdio")
