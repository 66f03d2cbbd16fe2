# What the other files of this project refer to.
contract: {source_id: branches, landing_path: landing/branches}
target: {schema: banking, stage: silver}
---
contract: {source_id: accounts, landing_path: landing/balances}
target: {schema: banking, stage: silver}
---
semantic_spec:
  name: deposits
  source_table: main.banking.accounts_silver AS a
  dimensions: [a.region, a.currency]
  measures:
    - {name: balance, expression: sum(a.balance)}
    - {name: accounts, expression: count(*)}
    - {name: average_balance, ratio: [balance, accounts]}
