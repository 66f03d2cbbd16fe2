"""The keys for closing a period, and the text of definitions that a decision keeps."""

import shutil

import pytest

from medallion_assets.contracts import load_project
from medallion_assets.contracts.definition_texts import DefinitionTexts
from medallion_assets.contracts.faults import ProjectError


@pytest.fixture
def project(lake):
    lake.bronze("t", {"month": "date", "amt": "decimal(18,2)"})
    lake.silver("t")
    lake.gold("t", "t_silver", {"total": "sum(amt)"}, dimensions=["month"])
    return lake


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"period": "mont"}, "period: there is no dimension 'mont'. Did you mean 'month'?"),
        ({"period": "total"}, "there is no dimension 'total'"),
        ({"variance": {"total": "10%"}}, "variance: the product has no period"),
        ({"consumer": {"periods": "latest"}}, "consumer.periods: the product has no period"),
        ({"period": "month", "variance": {"totl": "10%"}}, "there is no measure 'totl'"),
        ({"period": "month", "variance": {"total": 10}}, "is not a share such as 10%"),
    ],
)
def test_a_slip_in_a_period_or_a_variance_is_a_fault(project, keys, fault):
    project.product("p", "t", **keys)
    with pytest.raises(ProjectError, match=fault.replace("?", r"\?")):
        load_project(project.root)


def test_a_limit_over_all_periods_is_warned_of(project):
    layout = {"order_by": ["total desc"], "limit": 3}
    project.product("p", "t", period="Month", consumer=layout)
    [warning] = load_project(project.root).warnings
    assert "add `periods: latest`" in warning.message
    project.product("p", "t", period="Month", consumer=layout | {"periods": "latest"})
    assert load_project(project.root).warnings == ()


def test_only_files_can_need_signatures_and_asking_for_them_rebuilds_nothing(project):
    before = project.workspace.project.dataset("t").definition
    project.edit("datasets/t_bronze.yaml", "contract:", "contract:\n  signoff: true")
    assert project.workspace.project.dataset("t").definition == before
    project.silver("t", contract={"signoff": True})
    with pytest.raises(ProjectError, match="only files can be signed"):
        load_project(project.root)


def test_kept_definitions_are_the_products_own_and_load_again_after_any_edit(lake, monkeypatch):
    monkeypatch.setenv("INBOX", "a/secret/place")
    lake.write(
        "assay.yaml",
        """
        engine: {conf: {spark.hadoop.key: hunter2}}
        schedules: [{name: others, cron: "0 6 * * *", select: [other]}]
        defaults: {csv_options: {decimal: ","}}
        shared_measures: [{name: total, expression: sum(amt)}]
        """,
    )
    documents = """
        ---
        # Not the product's.
        contract: {source_id: other, landing_path: landing/other}
        target: {stage: bronze}
        --- # A comment.
        contract: {source_id: t, landing_path: "${INBOX}", columns: {amt: "decimal(18,2)", on: string}}
        target: {stage: silver}
        ...
        --- {model: {name: m, stage: silver, sql_file: ../m.sql,
          balances: [{input: main.default.t_silver, amounts: {amt: amt}}]}}
        ---
        semantic_spec: {name: t, source_table: main.default.m_silver, measure_refs: [total]}
        """
    lake.write("datasets/all.yaml", documents.replace("\n", "\r\n").replace("\r\n        ", "\r\n").encode())
    lake.write("../m.sql", "SELECT amt FROM main.default.t_silver")
    lake.product("p", "t")
    then = load_project(lake.root)
    texts = DefinitionTexts.of(then, then.product("p"))
    for text in ("hunter2", "secret", "landing/other"):
        assert text not in texts.model_dump_json()

    for folder in ("datasets", "products"):
        shutil.rmtree(lake.root / folder)
    lake.write("assay.yaml", "{}")
    lake.write("../m.sql", "")
    lake.bronze("new", {"a": "int"})
    again = texts.laid_over(load_project(lake.root), None)
    for dataset in then.lineage_of(then.product("p")):
        assert again.datasets[dataset.name].definition == dataset.definition
    assert again.product("p") == then.product("p")
    assert again.root == then.root
