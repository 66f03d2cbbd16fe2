contract:
  source_id: customer_accounts
  source_system: bank_feed
  format: csv
  landing_path: /Volumes/main/raw/customer_accounts
  primary_keys: [account_id]
target:
  catalog: main
  schema: banking
  dataset_name: customer_accounts
  stage: bronze
---
contract:
  format: table
  landing_path: main.banking.customer_accounts_bronze
  table_options:
    source_table: main.banking.customer_accounts_bronze
target:
  stage: silver
  state_model: scd2
---
semantic_spec:
  name: customer_accounts_summary
  source_table: main.banking.customer_accounts_silver AS accounts
  shared_measures:
    - name: total_amount
      expression: sum(accounts.amount)
  measure_refs: [total_amount]
  materialization: table
