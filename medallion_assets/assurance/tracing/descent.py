"""Takes the rows behind a figure upstream, table by table, as far as each can be told from the others."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from medallion_assets.assurance.tracing.row_shares import row_share
from medallion_assets.contracts import grain
from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.model_spec import InputBalance
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import all_of, enclose, names, quote, rows_where
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version, Workspace
from medallion_assets.pipelines.kinds import dataset_pipeline
from medallion_assets.semantics.model_results import input_rows
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import rows
from resources.errors import DataError
from resources.repository.stamps import Pin

SHARE = "_traced_share"
_ID = "_traced_id"
_PLACE = ("_source_file", "_source_row")


@dataclass(frozen=True)
class TracedRows:
    """Some rows of one table. `query` gives the table's columns, and each row's `SHARE`."""

    dataset: str
    version: Version
    query: str
    columns: frozenset[str]
    """Those whose values make the share, in lower case."""
    adds_up: bool


class SelectedRows:
    """The rows that a spec reads for some of its groups. `selected` is a query for the groups' dimensions."""

    def __init__(self, resolved: ResolvedSpec, selected: str, dimensions: list[str]) -> None:
        self.resolved = resolved
        expression_of = {each.name.lower(): each.expression for each in resolved.spec.dimensions}
        keys = [f"{quote(name)} AS _key_{place}" for place, name in enumerate(dimensions)]
        same_group = [
            f"{resolved.sql(expression_of[name.lower()])} <=> _selected._key_{place}"
            for place, name in enumerate(dimensions)
        ]
        groups = f"(SELECT {', '.join(keys) or '1 AS _key'} FROM ({selected})) _selected"
        self.clause = (
            f"{resolved.joined} JOIN {groups} ON {all_of(same_group)} WHERE {all_of(resolved.filters)}"
        )

    def behind(self, measure: str) -> TracedRows:
        """The rows of the table whose values the measure takes."""
        resolved = self.resolved
        read = list(expressions.value_columns(expressions.parse(measure)))
        alias = self._owner({grain.alias_of(column, resolved.types) for column in read})
        dataset = resolved.spec.tables[alias]
        version = resolved.inputs.versions[dataset]

        first_by = (
            _PLACE if has_lineage(version) else resolved.inputs.workspace.project.datasets[dataset].keys
        )
        order = ", ".join(f"{quote(alias)}.{quote(name)}" for name in first_by) or "true"
        share = row_share(resolved, measure, self.clause, order)
        shares = f"SELECT {quote(alias)}.*, {share.sql} AS {SHARE} FROM {self.clause}"
        query = resolved.engine.kept(f"SELECT * FROM ({shares}) WHERE {SHARE} IS NOT NULL")
        own = [column.name.lower() for column in read if grain.alias_of(column, resolved.types) == alias]
        return TracedRows(dataset, version, query, frozenset(own), share.adds_up)

    def _owner(self, aliases: set[str]) -> str:
        """Of several tables it is the one with the most rows, and so the loan and not its exchange rate."""
        spec = self.resolved.spec
        if len(aliases) == 1:
            return min(aliases)
        fanning_out = [join.alias for join in spec.joins if join.fans_out and join.alias in aliases]
        return fanning_out[-1] if fanning_out else spec.alias


class Descent:
    """`pins` are the decision's versions, for the inputs of a table that has no stamp to name them."""

    def __init__(self, workspace: Workspace, pins: Mapping[str, Pin]) -> None:
        self._workspace = workspace
        self._engine = workspace.engine
        self._pins = pins
        self.has_passed_rounding = False

    def ends(self, traced: TracedRows) -> Iterator[TracedRows]:
        """Each row comes out once: as the rows upstream that it is made of, or else as itself."""
        dataset = self._workspace.project.datasets[traced.dataset]
        if isinstance(dataset, Gold):
            yield from self._through_gold(dataset, traced)
        elif isinstance(dataset, ModelDataset) and has_lineage(traced.version):
            yield from self._through_model(dataset, traced)
        else:
            yield traced

    def inputs_of(self, traced: TracedRows) -> Inputs:
        dataset = self._workspace.project.datasets[traced.dataset]
        require_built_as_defined(self._workspace, traced.dataset, traced.version)
        pins = traced.version.stamp.inputs if traced.version.stamp else self._pins
        return Inputs.at(self._workspace, {name: pins[name] for name in dataset.inputs})

    def _through_gold(self, gold: Gold, traced: TracedRows) -> Iterator[TracedRows]:
        """A row whose share is one of its own sums is made of the rows of that sum."""
        measures = [each for each in gold.spec.measures if {each.name.lower()} == traced.columns]
        if not traced.adds_up or not measures or not expressions.is_additive(measures[0].expression or "0"):
            yield traced
            return

        measure = measures[0]
        self.has_passed_rounding |= measure.scale is not None
        is_whole = f"{SHARE} <=> {quote(measure.name)}"
        resolved = ResolvedSpec(gold.spec, self.inputs_of(traced))
        selected = SelectedRows(resolved, f"SELECT * FROM ({traced.query}) WHERE {is_whole}", list(gold.keys))
        yield from self.ends(selected.behind(str(measure.expression)))
        yield replace(traced, query=f"SELECT * FROM ({traced.query}) WHERE NOT {is_whole}")

    def _through_model(self, model: ModelDataset, traced: TracedRows) -> Iterator[TracedRows]:
        """The model's word for a row's file counts only where a balanced input has that very row."""
        inputs = self.inputs_of(traced)
        origins = dataset_pipeline(self._workspace, model.name).column_origins(traced.version)
        feeding = {each for name, read in origins.items() if name.lower() in traced.columns for each in read}
        left = self._engine.kept(f"SELECT *, monotonically_increasing_id() AS {_ID} FROM ({traced.query})")

        for balance in sorted(model.spec.balances, key=lambda balance: not balance.rows):
            version = inputs.versions[balance.input]
            under_it = rows_where(left, balance.where)
            if not has_lineage(version) or not rows(self._engine.sql(f"SELECT 1 FROM ({under_it}) LIMIT 1")):
                continue
            source = input_rows(model, inputs, balance.input)
            found = self._engine.kept(_same_rows(balance, under_it, traced.version, source, version))
            columns = frozenset(column.lower() for table, column in feeding if table == balance.input)
            query = f"SELECT * EXCEPT ({_ID}) FROM ({found})"
            yield from self.ends(TracedRows(balance.input, version, query, columns, traced.adds_up))
            left = f"SELECT * FROM ({left}) made LEFT ANTI JOIN ({found}) found USING ({_ID})"
        yield replace(traced, query=f"SELECT * EXCEPT ({_ID}) FROM ({left})")


def has_lineage(version: Version) -> bool:
    return set(_PLACE) <= version.columns.keys()


def require_built_as_defined(workspace: Workspace, name: str, version: Version) -> None:
    if version.stamp and version.stamp.definition != workspace.project.datasets[name].definition:
        cause = f"This decision does not have the definition by which {name} was built."
        raise DataError(cause, "Trace a decision that was made after a run: `assay history` lists them.")


def _same_rows(
    balance: InputBalance, model_rows: str, model: Version, input_query: str, source: Version
) -> str:
    """For each of the model's rows, the input's row of the same file, number and group.

    Where rows come through one for one, it must also have the same amounts. Files can share a name, so of
    several such rows it is the one that is most like the model's.
    """
    compared = [f"{enclose(sql)} AS _by_{place}" for place, sql in enumerate(balance.by.values())]
    same = [f"made.{name} = given.{name}" for name in _PLACE]
    same += [f"made.{quote(name)} <=> given._by_{place}" for place, name in enumerate(balance.by)]
    for place, (name, sql) in enumerate(balance.amounts.items() if balance.rows else ()):
        compared.append(f"{enclose(sql)} AS _amount_{place}")
        gap = f"abs(coalesce(made.{quote(name)}, 0) - coalesce(given._amount_{place}, 0))"
        same.append(f"{gap} <= {balance.tolerance:f}")
    comparable = [
        name
        for name, kind in model.columns.items()
        if source.columns.get(name) == kind and "map<" not in kind and name not in _PLACE
    ]
    likeness = " + ".join(f"int(made.{name} <=> given.{name})" for name in map(quote, comparable)) or "0 + 0"
    given = ", ".join(f"given.{quote(name)}" for name in source.columns)
    joined = f"""SELECT {given}, made.{SHARE}, made.{_ID},
        row_number() OVER (PARTITION BY made.{_ID} ORDER BY {likeness} DESC) AS _traced_place
        FROM ({model_rows}) made JOIN (SELECT {", ".join(["*", *compared])} FROM ({input_query})) given
        ON {all_of(same)}"""
    return f"SELECT {names(source.columns)}, {SHARE}, {_ID} FROM ({joined}) WHERE _traced_place = 1"
