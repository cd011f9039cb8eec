defaults:
  - export_schema
  - run
  - data: auto
  - roi: two
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
