# Keys of every command that reads labels. docs/configuration.md describes them.
split: null  # val; all for kitti_tracking
taxonomy: null  # the data set's own; else a name in conf/taxonomies, or a YAML file
box_policy: clipped
min_box_px: 2
near_plane_m: 0.1
visible_face_max_angle_deg: 85

ignore:
  no_points: false
  max_difficulty: null
  max_range_m: null
  unmapped: false
  min_inside_share: 0.3  # a box with less of its area in the ROI does not count
  min_covered_share: 0.5  # a false positive with this much in an ignored box is excused

bins:
  distance_m: [20, 40, 60]
  bbox_diag_px: [32, 64, 128]
  slice_range_m: [20, 40]
  lateral_limit_m: 30

indicative:
  slice_objects: 500
  slice_scenes: 10
  class_objects: 50

data:
  root: null
  version: null
  cameras: [CAM_FRONT]
  scenes: null
  conditions: null
  split_file: null
  tags: null
  labels: labels.csv  # data=table: the two tables, relative to data.root
  frames: frames.csv
  image_size: [1242, 375]  # KITTI frames that have no image file
  demo:
    seed: 0
    train_scenes: 24
    val_scenes: 12
    frames_per_scene: 10
