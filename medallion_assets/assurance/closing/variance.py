"""The totals that moved by more than a product's `variance` since the period before."""

from collections.abc import Iterator, Mapping
from decimal import Decimal

from medallion_assets.semantics.figures import Figures


def large_moves(figures: Figures, period: str, allowed: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each. A total that can't be compared is one too, so that none passes unseen."""
    earlier = figures.periods[: figures.periods.index(period)]
    if not earlier:
        return
    names = {measure.lower(): measure for measure in figures.measures}
    for name, share in allowed.items():
        measure = names[name.lower()]
        old = figures.totals_of(earlier[-1], measure)
        new = figures.totals_of(period, measure)
        # One period may have a single currency, and the other several.
        if (None in old) != (None in new):
            old = figures.totals_by_currency(earlier[-1], measure)
            new = figures.totals_by_currency(period, measure)
        for currency in old | new:
            what = f"{measure} in {currency}" if currency else measure
            before = Decimal(0) if old.get(currency) is None else figures.number(measure, old[currency])
            after = Decimal(0) if new.get(currency) is None else figures.number(measure, new[currency])
            if before is None or after is None:
                yield f"{what} has no total that can be compared with that of {earlier[-1]}."
            elif abs(after - before) * 100 > abs(before) * Decimal(share.removesuffix("%")):
                change = f", by {(after - before) / abs(before):+.2%}" if before else ""
                move = f"from {before:,f} in {earlier[-1]} to {after:,f}{change}"
                yield f"{what} went {move}. That is more than {share}."
