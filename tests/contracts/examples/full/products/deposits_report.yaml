product: deposits_report               # products/deposits_report.yaml
purpose: Deposit balances by region and currency
owner: team:finance
steward: steward@bank.example
domain: deposits
criticality: high                      # low | medium | high | critical
classification: confidential
retention: 7y
mart: main.banking.deposits_gold
metric_contract: deposits@2            # gives the grain, labels and units
consumer:
  path: reports/deposits/{audience}.xlsx
  audiences:
    board: {}
    north: {rows: "region = 'north'", hide: [average_balance]}
