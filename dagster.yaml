# For a plain `dagster dev` in the checkout. `assay ui` uses the project's own .assay/dagster.yaml.
telemetry:
  enabled: false
python_logs:
  python_log_level: WARNING
storage:
  custom:
    module: medallion_assets.graph.history
    class: ProjectStorage
