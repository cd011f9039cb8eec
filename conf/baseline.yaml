defaults:
  - baseline_schema
  - run
  - labels
  - scoring
  - data: auto
  - roi: two
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

default_ckpt: yolov8s.pt  # when no ckpt, predictions or detector is given
