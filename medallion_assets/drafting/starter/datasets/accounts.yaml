# yaml-language-server: $schema=../schemas/dataset.json
# Bronze keeps every row that arrives, typed by this contract. A row that does not fit is quarantined.
contract:
  source_id: accounts
  source_system: example
  format: csv                       # csv | xlsx | table | static
  landing_path: landing/accounts    # Put further files here. The one that is there holds made-up data.
  primary_keys: [account_id]
  columns:
    account_id: string
    region: {type: string, mandatory: true}
    balance: {type: "decimal(18,2)", mandatory: true}
    opened_on: date
  as_of: {pattern: '(\d{8})', format: yyyyMMdd}   # The business date, from the file's name.
  quality:
    - {rule: accepted_values, column: region, values: [North, South, East, West]}
target: {catalog: main, schema: banking, dataset_name: accounts, stage: bronze}
owner: team:data
---
# yaml-language-server: $schema=../schemas/dataset.json
# Silver holds each account's history. It inherits its name, keys, columns and owner from Bronze.
contract:
  format: table
  table_options: {source_table: main.banking.accounts_bronze}
target:
  stage: silver
  state_model: scd2                 # append | latest | scd2
