# @package _global_
# For train: mono3d on all of nuScenes, on GPUs. It has not been run, so its values are a guess.
defaults:
  - override /data: nuscenes

data:
  cameras: [CAM_FRONT, CAM_FRONT_LEFT, CAM_FRONT_RIGHT, CAM_BACK, CAM_BACK_LEFT, CAM_BACK_RIGHT]
taxonomy: nuscenes10
ignore:
  no_points: true
model: mono3d
init: yolov8s
imgsz: 960
batch: 64
epochs: 24
patience: 0
mono3d:
  val_every: 4
  backbone_lr_share: 0.3
  loss: { axis: 6, heading: 2, depth: 0.15 }
