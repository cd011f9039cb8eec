defaults:
  - compare_schema
  - run
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

a: ???  # a run id or output folder: the reference
b: ???  # the candidate
gate: null  # a YAML file of rules
pictures: 8  # of each kind of regression, per ROI

bootstrap:
  resamples: 1000
  level: 0.95
  min_scenes: 10  # for a verdict
