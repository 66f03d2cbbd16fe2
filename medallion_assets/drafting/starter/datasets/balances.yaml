# yaml-language-server: $schema=../schemas/dataset.json
# Gold sums the current accounts. It is published only if it reconciles with Silver.
semantic_spec:
  name: balances
  source_table: main.banking.accounts_silver AS accounts
  dimensions:
    - {name: region, expression: accounts.region}
  measures:
    - {name: total_balance, expression: sum(accounts.balance), unit: EUR}
    - {name: account_count, expression: count(*), unit: count}
