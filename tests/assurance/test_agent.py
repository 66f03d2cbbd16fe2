import asyncio
import json
import sys

import pytest
from mcp import Client, StdioServerParameters

from medallion_assets.assurance.agent.server import Agent, build_server
from medallion_assets.assurance.standing import Standing
from resources.evidence import EvidenceStore
from resources.locations import Location
from tests.certification.simulator import DAY, GOLD, NOW, PRODUCT, SOURCE, with_verdict
from tests.lake import on_disk

TOOLS = {
    "list_products",
    "get_decision",
    "get_gate_chain",
    "get_findings",
    "get_impact",
    "get_history",
    "list_periods",
    "diff_decisions",
    "verify_bundle",
    "what_if",
}

SERVE = """
import sys
from medallion_assets.assurance.agent.server import Agent, build_server
from medallion_assets.assurance.standing import Standing
from resources.evidence import EvidenceReader
from resources.locations import Location
from tests.certification.simulator import NOW, PRODUCT, Simulator

reader = EvidenceReader(Location.of(sys.argv[1]))
judge = lambda decisions: [Standing(stored, NOW) for stored in decisions]
build_server(Agent(reader, lambda: [PRODUCT], lambda product: Simulator().decide(), judge)).run("stdio")
"""


@pytest.fixture
def store(tmp_path):
    store = EvidenceStore(Location.of(tmp_path / "evidence"))
    for verdict in ("CONDITIONAL", "BLOCKED"):
        with_verdict(verdict).store_in(store)
    return store


def server(store, now=NOW):
    def judge(decisions):
        return [Standing(stored, now) for stored in decisions]

    return build_server(
        Agent(store, lambda: [PRODUCT, "new"], lambda _: with_verdict("PASS").decide(), judge, lambda: now)
    )


def call(target, tool, **arguments):
    async def session():
        async with Client(target) as client:
            return await client.call_tool(tool, arguments)

    return asyncio.run(session())


def ask(store, tool, now=NOW, **arguments):
    return call(server(store, now), tool, product=PRODUCT, **arguments).structured_content


def files(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


@pytest.mark.process
def test_a_real_client_calling_every_tool_changes_no_file_and_sees_no_person_or_path(
    store, tmp_path, pytestconfig
):
    launch = StdioServerParameters(
        command=sys.executable, args=["-c", SERVE, str(on_disk(store.root))], cwd=pytestconfig.rootpath
    )

    async def session():
        async with Client(launch) as client:
            tools = (await client.list_tools()).tools
            arguments = {
                tool.name: dict.fromkeys(tool.input_schema.get("required", []), PRODUCT) for tool in tools
            }
            return tools, [await client.call_tool(name, given) for name, given in arguments.items()]

    before = files(tmp_path)
    tools, results = asyncio.run(session())
    assert files(tmp_path) == before
    assert (
        {tool.name for tool in tools if tool.annotations.read_only_hint}
        == TOOLS
        == {tool.name for tool in tools}
    )
    assert [result.content for result in results if result.is_error] == []
    said = json.dumps([result.structured_content for result in results])
    assert "team:ingestion" in said
    assert "synthetic.example" not in said
    assert str(tmp_path) not in said


def test_the_agent_does_not_keep_a_store_that_can_write(store):
    agent = Agent(store, list, with_verdict, list)
    assert not any(isinstance(held, EvidenceStore) for held in vars(agent).values())


def test_a_product_with_no_decision_is_listed_as_not_proven(store):
    products = call(server(store), "list_products").structured_content["products"]
    assert [(one["product"], one["verdict"]) for one in products] == [
        (PRODUCT, "BLOCKED"),
        ("new", "NOT_PROVEN"),
    ]


def test_the_tools_report_the_evaluators_decision(store):
    assert ask(store, "get_gate_chain")["weakest_gate"] == SOURCE
    assert [one["code"] for one in ask(store, "get_findings")["findings"]] == ["CHECK_FAILED"]
    assert ask(store, "get_impact")["affected"][GOLD][0]["owner"] == "team:ingestion"
    assert [one["verdict"] for one in ask(store, "get_history")["decisions"]] == ["BLOCKED", "CONDITIONAL"]
    assert "T3 (approved meaning), CONDITIONAL" in ask(store, "get_decision", decision="1")["narrative"]
    assert ask(store, "diff_decisions")["changes"][1]["after"] == "BLOCKED"
    assert ask(store, "verify_bundle")["conclusion"] == "consistent, not authenticated"


def test_a_what_if_is_marked_and_does_not_replace_the_decision(store):
    answer = ask(store, "what_if")
    assert (answer["verdict"], answer["stored"]) == ("PASS", False)
    assert ask(store, "get_decision")["verdict"] == "BLOCKED"


def test_a_lapsed_decision_reads_as_expired(store):
    chain = ask(store, "get_gate_chain", now=NOW + DAY)
    assert {chain["verdict"], *(gate["verdict"] for gate in chain["gates"])} == {"EXPIRED"}


def test_an_unknown_product_is_an_error_that_the_model_can_read(store):
    result = call(server(store), "get_decision", product="../evidence")
    assert result.is_error
    assert f"The products are: {PRODUCT}, new." in result.content[0].text


def test_a_damaged_store_is_an_error_and_not_an_older_verdict(store):
    on_disk(store.latest(PRODUCT).location).unlink()
    result = call(server(store), "get_decision", product=PRODUCT)
    assert result.is_error
    assert "is missing" in result.content[0].text
