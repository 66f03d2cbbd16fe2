"""Six loans, with a segment called Total, one that is NULL, two currencies and customers in two groups."""

from tests.lake import Lake

AUDIENCES = {"board": {}, "north": {"rows": "region = 'north'", "hide": ["customers"]}}
HEADER = "id,customer,segment,region,currency,amount,rate"
MEASURES = {
    "exposure": {"expression": "sum(a.amount * a.rate)", "scale": 2, "unit": "EUR"},
    "local": {"expression": "sum(a.amount)"},
    "loans": {"expression": "count(*)"},
    "customers": {"expression": "count(DISTINCT a.customer)"},
    "mean": {"ratio": ["exposure", "loans"], "scale": 2},
}
WITHOUT_LOCAL = {name: measure for name, measure in MEASURES.items() if name != "local"}
CONTRACT = {
    "metric_contract": "m",
    "version": 1,
    "source_table": "main.default.loans_bronze AS a",
    "dimensions": [{"name": "segment", "expression": "a.segment", "label": "Segment"}, "a.region"],
    "measures": [{"name": name} | measure for name, measure in WITHOUT_LOCAL.items()],
    "expect": [{"loans": 6}, {"segment": "RETAIL", "exposure": "450.00"}],
}


def create(root):
    lake = Lake(root)
    columns = dict.fromkeys(HEADER.split(","), "string") | {"amount": "decimal(18,2)", "rate": "decimal(4,2)"}
    lake.bronze("loans", columns, as_of={"format": "yyyy-MM-dd"})
    lake.gold("loans", "loans_bronze AS a", MEASURES, dimensions=["a.segment", "a.region", "a.currency"])
    lake.gold("by_segment", "loans_bronze AS a", WITHOUT_LOCAL, dimensions=["a.segment", "a.region"])
    lake.write("metrics/m.yaml", CONTRACT)
    retail = "1,a,RETAIL,north,EUR,100,1 / 2,b,RETAIL,north,EUR,50,1 / 3,a,RETAIL,south,EUR,300,1"
    others = "4,c,Total,south,USD,800,0.5 / 5,d,,north,EUR,20,1 / 6,d,,south,USD,40,0.5"
    lake.land("loans/2026-01-30.csv", f"{HEADER} / {retail}")
    lake.land("loans/2026-01-31.csv", f"{HEADER} / {others}")
    return lake


def faults(lake, product, check):
    control = next(each for each in lake.evidence(product).controls if each.check == check)
    assert control.observed is not None, control.detail
    return set(control.failures)
