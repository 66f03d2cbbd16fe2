metric_contract: deposits              # metrics/deposits.yaml: what the SME approves
version: 2
source_table: main.banking.accounts_silver AS a     # joins, dimensions and filters as in a semantic_spec
grain: [region, currency]
dimensions: [{name: region, expression: a.region}, {name: currency, expression: a.currency}]
measures:
  - {name: balance, expression: sum(a.balance), label: Balance, unit: currency}
  - {name: accounts, expression: count(*), label: Accounts, unit: count}
  - {name: average_balance, ratio: [balance, accounts], scale: 2, label: Average balance, unit: currency}
expect:                                # optional figures known from elsewhere, such as the ledger
  - {region: north, currency: EUR, balance: "1250300.10"}
