"""Which currency column goes with which amount, for queries that sum money by currency."""

from collections.abc import Iterable, Mapping
from decimal import MAX_PREC, Decimal, localcontext

from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.lakehouse.checksums import money


def currency_columns(declared: Mapping[str, str], types: Mapping[str, str]) -> dict[str, str]:
    """Those of `Dataset.currencies` that a table with these columns has, as that table spells them."""
    spelling = {name.lower(): name for name in types}
    currency_of = {amount.lower(): currency.lower() for amount, currency in declared.items()}
    columns = {}
    for amount in money(types):
        currency = currency_of.get(amount.lower())
        if currency in spelling:
            columns[amount] = spelling[currency]
    return columns


def currency_alias(currencies: Mapping[str, str], amount: str) -> str:
    """The name under which a query carries the currency of this amount."""
    return f"_currency_{list(currencies).index(amount)}"


def currency_values(currencies: Mapping[str, str]) -> dict[str, str]:
    """SQL for each amount's currency as text, by its alias. A query groups by these."""
    return {
        currency_alias(currencies, amount): f"CAST({quote(currency)} AS STRING)"
        for amount, currency in currencies.items()
    }


def added(sums: Iterable[Mapping[str, Decimal]]) -> dict[str, Decimal]:
    """Adds up name by name, and never rounds."""
    totals: dict[str, Decimal] = {}
    with localcontext(prec=MAX_PREC):
        for each in sums:
            for name, value in each.items():
                totals[name] = totals.get(name, Decimal(0)) + value
    return totals


def negated(sums: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return {name: value.copy_negate() for name, value in sums.items()}
