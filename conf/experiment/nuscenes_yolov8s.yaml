# @package _global_
# The reference recipe: full nuScenes, CAM_FRONT, 23 classes, boxes from projected corners.
# Give it to baseline, train and analyze; their defaults supply YOLOv8s and the schedule.
defaults:
  - override /data: nuscenes

taxonomy: nuscenes23
box_policy: corners
