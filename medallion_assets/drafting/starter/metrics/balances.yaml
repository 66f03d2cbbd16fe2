# yaml-language-server: $schema=../schemas/metric.json
# What the report's figures mean. An expert approves this file, and Assay recomputes the report from it.
metric_contract: balances
version: 1
description: The balance and the number of current accounts in each region.
source_table: main.banking.accounts_silver AS accounts
dimensions:
  - {name: region, expression: accounts.region, label: Region}
measures:
  - {name: total_balance, expression: sum(accounts.balance), unit: EUR, label: Total balance}
  - {name: account_count, expression: count(*), unit: count, label: Accounts}
