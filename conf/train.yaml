defaults:
  - train_schema
  - run
  - labels
  - scoring
  - data: auto
  - roi: two
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# An Ultralytics name, .pt or .yaml; narrow; timm/<a ResNet>; runs:/...; or mono3d
model: yolov8s
init: yolov8s  # what mono3d starts from: any of those
train_split_file: null  # in place of the train split; data.split_file is for validation
epochs: 40
batch: 16
patience: 15
workers: 8
ultralytics: {}  # passed through to a 2D training: ultralytics.lr0=0.001

mono3d:
  lr: 0.001
  weight_decay: 0.02
  loss: {center: 2, depth: 0.25, size: 3, axis: 2, heading: 1, visibility: 0.5, edge: 4}
  average_steps: 2000  # the time constant of the weight average's warm-up
  zoom: 1.3  # windows are up to this many times larger or smaller
  shift: 0.1  # and move by up to this share of their size
  flip: 0.5
  colour: 0.3
  piece_px: null  # [width, height]: train on such pieces of the input, which is faster on a CPU
  whole_epochs: 1  # but for this many last epochs
  val_every: 1

plain_weights: false  # also write a 2D model as weights/plain.pt, which holds no code
register: null  # a name in MLflow's model registry
alias: null
resume: null  # the run id or output folder of a training that was cut off
