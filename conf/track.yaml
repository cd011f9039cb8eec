defaults:
  - track_schema
  - run
  - data: auto
  - roi: whole
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
