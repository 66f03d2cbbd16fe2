contract:
  source_id: customer_accounts
  source_system: bank_feed
  format: csv                          # csv | xlsx | table | static
  landing_path: landing/accounts       # a folder, file or glob
  primary_keys: [account_id]
  columns:                             # Spark SQL's type names; left out, all are read as text
    account_id: string
    amount: {type: "decimal(18,2)", mandatory: true, aliases: [Betrag]}
    opened_on: {type: date, format: dd.MM.yyyy}
    changed_at: timestamp
    op: string
    branch_id: string
  schema_mode: strict                  # strict | additive | rescue; the first of each list is the default
  delivery: changes                    # changes | snapshot
  as_of: {pattern: '(\d{8})', format: yyyyMMdd}   # business date, from the file's name
  expect: {every: business_day, by: "07:00", timezone: Europe/Prague, holidays: [2026-12-25]}
  changed_file: hold                   # hold | replace | new_delivery
  max_quarantined: 5%                  # or a count; past it the whole file is rejected. Default: no limit
  two_digit_year_start: 1950           # 50 is 1950, and 49 is 2049
  quality:
    - {rule: accepted_values, column: op, values: [I, U, D]}
    - {rule: expression, name: not_negative, sql: amount >= 0, on_failure: warn}   # quarantine | reject | warn
  csv_options: {delimiter: ";", encoding: cp1252, decimal: ",", null_values: ["?"], skip_footer: 1}
target: {catalog: main, schema: banking, dataset_name: customer_accounts, stage: bronze}
owner: team:core_banking
---
contract:
  format: table
  table_options: {source_table: main.banking.customer_accounts_bronze}
target:
  stage: silver
  state_model: scd2                    # append | latest | scd2
  sequence_by: [changed_at]
  delete_when: op = 'D'
  tracked_columns: [amount]            # default: declared columns but keys, sequence and the delete marker
  derived: {amount_abs: abs(amount)}   # optional, as are `rename` and `filter`
---
semantic_spec:
  name: customer_accounts_summary      # main.banking.customer_accounts_summary_gold
  source_table: main.banking.customer_accounts_silver AS accounts
  joins:
    - {table: main.banking.branches_silver AS branches, condition: accounts.branch_id = branches.branch_id,
       type: left, cardinality: many_to_one}
  dimensions: [{name: region, expression: branches.region}]
  filters: ["accounts.amount <> 0"]
  shared_measures: [{name: total_amount, expression: sum(accounts.amount), unit: EUR}]
  measure_refs: [total_amount]
  materialization: table               # table | view
