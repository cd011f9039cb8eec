# @package _global_
# For train: mono3d on all of KITTI's object set, on a GPU. It has not been run, so its values are
# a guess.
defaults:
  - override /roi: whole

data:
  name: kitti
model: mono3d
init: yolov8s
imgsz: 1248
batch: 16
epochs: 120
patience: 0
mono3d:
  val_every: 10
  backbone_lr_share: 0.3
  zoom: 1.4
  loss: { axis: 6, heading: 2, depth: 0.15 }
