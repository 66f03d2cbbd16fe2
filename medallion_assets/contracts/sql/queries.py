"""A model's SQL: one SELECT, and the tables that it names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sqlglot
from sqlglot import Token, TokenType, exp
from sqlglot.errors import ParseError, TokenError

from medallion_assets.contracts.sql import spans
from medallion_assets.contracts.sql.quoting import quote

CodeFaults = Iterator[tuple[int, str]]
"""What is wrong with a model's code, and on which of its lines."""

WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.QueryTransform)
_ONE_SELECT = "a model is one SELECT, which only reads. Use WITH for its steps."


@dataclass
class QueryError(Exception):
    """The text is not one SELECT."""

    line: int
    message: str


@dataclass(frozen=True, eq=False)
class Query:
    """The tree is shared: copy it before changing it."""

    text: str
    tokens: list[Token]
    tree: exp.Query

    @cached_property
    def mentions(self) -> list[exp.Table]:
        """Each table that it names, from first to last. Its own WITH clauses are none."""
        named = [table for table in self.tree.find_all(exp.Table) if isinstance(table.this, exp.Identifier)]
        # A hint names a table by its alias.
        outside = [
            each for each in named if (each.db or not _is_own(each)) and not each.find_ancestor(exp.Hint)
        ]
        return sorted(outside, key=self.start_of)

    @property
    def tables(self) -> list[str]:
        return list(dict.fromkeys(map(table_name, self.mentions)))

    def start_of(self, node: exp.Expr) -> int:
        """Where the node begins in the text, or else the nearest node around it for which that is known."""
        if span := spans.span_of(node):
            return span.start
        if starts := [each.meta["start"] for each in node.walk() if "start" in each.meta]:
            return int(min(starts))
        return self.start_of(node.parent) if node.parent else 0

    def line_of(self, node: exp.Expr) -> int:
        return self.text.count("\n", 0, self.start_of(node)) + 1

    def reading(self, views: Mapping[str, str]) -> str:
        """The text as it was written, but for these views in place of its tables."""
        edits = []
        for table in self.mentions:
            alias = "" if table.alias else f" AS {quote(table.name)}"
            span = spans.Span(self.text, table.parts[0].meta["start"], table.this.meta["end"] + 1)
            edits.append((span, views[table_name(table)] + alias))
        # A column may be written with its table's full name, of which only the last part is still known.
        for column in self.tree.find_all(exp.Column):
            if column.catalog and f"{column.catalog}.{column.db}.{column.table}".lower() in views:
                start = column.parts[0].meta["start"]
                edits.append((spans.Span(self.text, start, column.args["table"].meta["start"]), ""))
        for token in self.tokens:
            if token.token_type is TokenType.SEMICOLON:
                edits.append((spans.Span(self.text, token.start, token.end + 1), ""))
        return spans.splice(self.text, edits)


def table_name(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts).lower()


@lru_cache(maxsize=512)
def parse_query(text: str) -> Query:
    """Raises `QueryError`."""
    try:
        tokens = sqlglot.tokenize(text, read="spark")
        statements = spans.located_statements(text, tokens)
    # Given the wrong arguments, some of sqlglot's functions fail with errors that are not its own.
    except Exception as error:
        raise _not_sql(error, text) from None
    if len(statements) > 1:
        semicolon = next(token for token in tokens if token.token_type is TokenType.SEMICOLON)
        raise QueryError(semicolon.line, f"another statement follows this semicolon, and {_ONE_SELECT}")
    if not statements:
        raise QueryError(1, "there is no SQL here. Write one SELECT.")
    tree = statements[0]
    if not isinstance(tree, exp.Query) or tree.find(*WRITES):
        raise QueryError(tokens[0].line, _ONE_SELECT)
    return Query(text, tokens, tree)


def _not_sql(error: Exception, text: str) -> QueryError:
    if "{{" in text or "{%" in text:
        line = text.count("\n", 0, text.index("{{" if "{{" in text else "{%")) + 1
        return QueryError(
            line, "Assay fills in no templates. Write plain SQL, with three-part names of tables."
        )
    if isinstance(error, ParseError) and error.errors:
        place = error.errors[0]
        return QueryError(place["line"], f"this is not Spark SQL, near {place['highlight']!r}. Correct it.")
    if isinstance(error, TokenError):
        line = text.count("\n", 0, error.start or 0) + 1
        return QueryError(line, "a quote or a comment, here or further down, is never closed. Close it.")
    return QueryError(1, "this is not Spark SQL. Check the arguments of its functions, and its depth.")


def _is_own(table: exp.Table) -> bool:
    """Whether a WITH clause around it defines that name, and does so before this place."""
    name = table.name.lower()
    inner: exp.Expr = table
    while outer := inner.parent:
        visible: list[exp.Expr] = []
        if isinstance(outer, exp.With):
            visible = outer.expressions if outer.recursive else outer.expressions[: inner.index]
        elif isinstance(outer, exp.Query) and not isinstance(inner, exp.With):
            visible = list(outer.ctes)
        if any(cte.alias.lower() == name for cte in visible):
            return True
        inner = outer
    return False
