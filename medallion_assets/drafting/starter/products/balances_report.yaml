# yaml-language-server: $schema=../schemas/product.json
# A product is a report that Assay publishes and certifies.
product: balances_report
purpose: How much do customers hold in each region?
owner: team:data
steward: team:data
domain: deposits
criticality: low                    # The policy turns this into the tier that the product must reach.
classification: internal
retention: 7y
mart: main.banking.balances_gold
metric_contract: balances@1
consumer:
  path: reports/balances.xlsx
