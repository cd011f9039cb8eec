defaults:
  - convert_schema
  - run
  - labels
  - data: auto
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

splits: [train, val]  # those of them that the data set has; split= picks one
