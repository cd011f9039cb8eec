seed: 0
out: null
run_name: null
parent_run: null
data:
  name: table
  root: fx
  version: null
  cameras:
  - CAM_FRONT
  scenes: null
  conditions: null
  split_file: null
  tags: null
  labels: labels.csv
  frames: frames.csv
  image_size:
  - 1242
  - 375
  demo:
    seed: 0
    train_scenes: 24
    val_scenes: 12
    frames_per_scene: 10
split: null
taxonomy: null
box_policy: clipped
min_box_px: 2.0
near_plane_m: 0.1
visible_face_max_angle_deg: 85.0
ignore:
  no_points: false
  max_difficulty: null
  max_range_m: null
  unmapped: false
  min_inside_share: 0.3
  min_covered_share: 0.5
bins:
  distance_m:
  - 20.0
  - 40.0
  - 60.0
  bbox_diag_px:
  - 32.0
  - 64.0
  - 128.0
  slice_range_m:
  - 20.0
  - 40.0
  lateral_limit_m: 30.0
indicative:
  slice_objects: 500
  slice_scenes: 10
  class_objects: 50
ckpt: null
detector: {}
predictions: fx/predictions.csv
prediction_classes: null
imgsz: 640
device: null
batch: 8
half: false
cache: true
engine: local
ray:
  address: null
  cpus_per_worker: 1.0
  gpus_per_worker: null
nms:
  iou: 0.7
  max_det: 300
  multi_label: false
edge:
  min_length_px: 16.0
  max_rms_m: 0.15
  min_visibility: 0.5
roi:
  roi0:
    focus_range_m: 30.0
    scale: 1.0
    window: null
    ckpt: null
    conf: null
conf: 0.25
iou: 0.5
threshold_search_conf: 0.001
background_iou: 0.1
bootstrap:
  resamples: 1000
  level: 0.95
  min_scenes: 10
fused: false
fusion:
  iou: 0.5
  border_px: 2.0
focus_max_lateral_m: 5.0
focus_max_difficulty: 0
yaw_compare_max_lateral_dist_m: 30.0
yaw_compare_max_depth_m: 50.0
compare_tie_tolerance: 1.0e-06
yaw_bad_threshold_deg: 5.0
horizontal_bad_threshold_m: 0.5
vertical_bad_threshold_m: 0.5
height_bad_threshold_m: 0.5
error_bin_badcases: 20
error_bin_samples_per_bin: 1
visuals:
  enabled: true
  worst: 3
  overall: 12
  per_class: 2
  frames: 8
  error_bins: 10
  yaw_bin_deg: 1.0
  position_bin_m: 0.5
allow_leakage: false
official: true
portrait: false
