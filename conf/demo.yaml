defaults:
  - demo_schema
  - run
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

baseline: demo:baseline
fine_tuned: demo:mono3d
scenes: 12
frames_per_scene: 10
device: null
