defaults:
  - latency_schema
  - run
  - labels
  - scoring
  - data: auto
  - roi: two
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

engines: [pytorch_fp32, pytorch_fp16, onnx, openvino, tensorrt_fp16]
warmup: 20
runs: 200
budgets_hz: [10, 20]
accuracy_frames: 100  # evenly spread frames on which each engine's mAP is measured
