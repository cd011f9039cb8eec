defaults:
  - find_schema
  - run
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
