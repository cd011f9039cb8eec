# Keys of every command that scores a model. docs/metrics.md defines the thresholds.
ckpt: null
detector: {}  # your own class: detector._target_=package.Class
predictions: null
prediction_classes: null  # names for the class ids of COCO JSON and YOLO text

imgsz: 640
device: null
batch: 8
half: false
cache: true

engine: local  # or ray
ray:
  address: null  # $RAY_ADDRESS, else a cluster on this machine
  cpus_per_worker: 1
  gpus_per_worker: null  # 1 if the cluster has GPUs and device is not cpu

nms:
  iou: 0.7
  max_det: 300
  multi_label: false

edge:
  min_length_px: 16
  max_rms_m: 0.15
  min_visibility: 0.5

conf: 0.25
iou: 0.5
threshold_search_conf: 0.001
background_iou: 0.1  # a false positive that overlaps every label less is "background"

bootstrap:
  resamples: 1000
  level: 0.95
  min_scenes: 10  # for a verdict

fused: false  # also score the detections of all ROIs merged
fusion:
  iou: 0.5
  border_px: 2

focus_max_lateral_m: 5
focus_max_difficulty: 0

yaw_compare_max_lateral_dist_m: 30
yaw_compare_max_depth_m: 50
compare_tie_tolerance: 1.0e-6

yaw_bad_threshold_deg: 5
horizontal_bad_threshold_m: 0.5  # lateral (x)
vertical_bad_threshold_m: 0.5  # depth (z)
height_bad_threshold_m: 0.5  # y

error_bin_badcases: 20
error_bin_samples_per_bin: 1
visuals:
  enabled: true
  worst: 3
  overall: 12
  per_class: 2
  frames: 8
  error_bins: 10  # the last one is open
  yaw_bin_deg: 1
  position_bin_m: 0.5

allow_leakage: false
official: true  # the nuScenes scores, where they apply
portrait: false
