assay: {}
assay demo:
  argument 1: [value, optional]
  --scenario: [value, optional]
  -C: [value, optional]
  --json: [flag, optional]
assay init:
  argument 1: [value]
  argument 2: [value, optional, repeats]
  --from: [value, optional, repeats]
assay validate:
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay run:
  argument 1: [value, optional, repeats]
  --rebuild: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay status:
  argument 1: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay query:
  argument 1: [value]
  --limit: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay ui:
  --port: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
assay certify:
  argument 1: [value, optional]
  --as-of: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay explain:
  argument 1: [value, optional]
  --decision: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay history:
  argument 1: [value, optional]
  --limit: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay diff:
  argument 1: [value, optional]
  --from: [value, optional]
  --to: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay verify:
  argument 1: [value]
  --evidence: [value, optional]
  --host: [value, optional, repeats]
  --approver: [value, optional, repeats]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay mcp:
  -C: [value, optional, env ASSAY_PROJECT]
assay register:
  --key: [value, optional]
  --yes: [flag, optional]
  -y: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay keygen:
  argument 1: [value]
  --role: [value, optional, repeats]
  --domain: [value, optional]
  --kind: [value, optional, choice human, choice agent, choice host]
  --out: [value, optional]
  --passphrase: [flag, optional]
  --root: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
assay approve:
  argument 1: [value]
  --for: [value, optional]
  --until: [value, optional]
  --key: [value, optional, env ASSAY_KEY]
  --yes: [flag, optional]
  -y: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
assay exception:
  argument 1: [value]
  --check: [value]
  --reason: [value]
  --remediation: [value]
  --gate: [value, optional]
  --bound: [value, optional]
  --owner: [value, optional]
  --for: [value, optional]
  --until: [value, optional]
  --key: [value, optional, env ASSAY_KEY]
  --yes: [flag, optional]
  -y: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
assay revoke:
  argument 1: [value]
  --reason: [value]
  --key: [value, optional, env ASSAY_KEY]
  --yes: [flag, optional]
  -y: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
assay files: {}
assay files list:
  argument 1: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay files replace:
  argument 1: [value]
  argument 2: [value]
  --reason: [value]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay files withdraw:
  argument 1: [value]
  argument 2: [value]
  --reason: [value]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay quarantine: {}
assay quarantine list:
  argument 1: [value, optional]
  --file: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay quarantine replay:
  argument 1: [value]
  --reason: [value]
  --file: [value, optional]
  --row: [value, optional, repeats]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay quarantine dismiss:
  argument 1: [value]
  --reason: [value]
  --file: [value, optional]
  --row: [value, optional, repeats]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay incident: {}
assay incident drill:
  argument 1: [value]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay incident open:
  argument 1: [value]
  --reason: [value]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
assay incident acknowledge:
  argument 1: [value]
  --note: [value, optional]
  --key: [value, optional, env ASSAY_KEY]
  --yes: [flag, optional]
  -y: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
assay incident resolve:
  argument 1: [value]
  --note: [value, optional]
  --key: [value, optional, env ASSAY_KEY]
  --yes: [flag, optional]
  -y: [flag, optional]
  -C: [value, optional, env ASSAY_PROJECT]
assay incident list:
  argument 1: [value, optional]
  -C: [value, optional, env ASSAY_PROJECT]
  --json: [flag, optional]
