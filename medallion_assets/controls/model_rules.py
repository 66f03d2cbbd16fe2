"""A model's quality rules. It has no quarantine, so a row that breaks one stops the whole model."""

from certification.disclosures import Note, NoteCode
from certification.values import quantity
from medallion_assets.contracts.quality import RowCount, Rule
from medallion_assets.contracts.sql.quoting import constant, names
from medallion_assets.controls.measurement import Control, counted
from medallion_assets.controls.model_table import ModelTable
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.quality_policy import QualityPolicy
from medallion_assets.sources.casts import REASONS
from resources import clock
from resources.engine import rows


def rules_control(table: ModelTable, inputs: Inputs, row_count: int) -> tuple[Control, list[Note]]:
    """With a note for each rule that fails and only warns."""
    stated = table.model.spec.quality
    policy = QualityPolicy.of(stated, (), table.types)
    broken: list[tuple[Rule, int]] = []
    samples = []
    if policy.rules:
        judged = policy.apply(_as_one_delivery(table), inputs)
        counts = [f"count_if(NOT _ok_{index}) AS _{index}" for index in range(len(policy.rules))]
        totals = rows(table.engine.sql(f"SELECT {', '.join(counts)} FROM ({judged})"))[0]
        for index, rule in enumerate(policy.rules):
            if count := totals[f"_{index}"]:
                broken.append((rule, count))
                if rule.on_failure != "warn":
                    samples += table.located(
                        f"SELECT * FROM ({judged}) WHERE NOT _ok_{index}", f"against {rule.label}"
                    )
    broken += [
        (rule, max(row_count, 1))
        for rule in stated
        if isinstance(rule, RowCount) and not rule.allows(row_count)
    ]

    blocking = [(rule, count) for rule, count in broken if rule.on_failure != "warn"]
    fault = " ".join(_sentence(rule, count) for rule, count in blocking)
    control = counted("structure.rules", sum(count for _, count in blocking), row_count, fault, samples)
    warnings = [_sentence(rule, count) for rule, count in broken if rule.on_failure == "warn"]
    return control, [Note(code=NoteCode.WARNING, message=message) for message in warnings]


def _as_one_delivery(table: ModelTable) -> str:
    """The rows with the columns that rules count on. So `unique` and `balanced` hold for the whole table."""
    added = {
        "_reasons": f"CAST(NULL AS {REASONS})",
        "_batch": "''",
        "_delivery_id": "''",
        "_ingested_at": constant(clock.now()),
    }
    own = names(name for name in table.types if name not in added)
    return f"SELECT {own}, {', '.join(f'{sql} AS {name}' for name, sql in added.items())} FROM {table.view}"


def _sentence(rule: Rule, count: int) -> str:
    if isinstance(rule, RowCount):
        return f"In the model, {rule.complaint()}."
    return f"{quantity(count, 'row breaks', 'rows break')} the rule {rule.label}."
