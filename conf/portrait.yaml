defaults:
  - portrait_schema
  - run
  - data: auto
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
