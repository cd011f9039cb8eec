defaults:
  - track_schema
  - run
  - labels
  - scoring
  - data: auto
  - roi: whole
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

tracker: world  # or bytetrack; or given, for the track ids of a file
track_3d: true  # false: use only the 2D boxes of the predictions
max_lost_s: 2.0  # how long a track survives without a detection

bytetrack:
  low_conf: 0.1  # its second pass takes detections from here up to conf
  match_cost: 0.8

world:
  lateral_noise_m: 0.3
  bearing_noise_rad: 0.004
  depth_noise_share: 0.04  # of a predicted depth
  height_noise_share: 0.1  # of a depth guessed from the class's height
  width_noise_share: 0.1  # of a 2D box's width, for where its object's centre is
  speed_mps: {face_3d: 5.0, complete_3d: 1.5, 2d_only: 5.0}  # spread of a new track's velocity
  ego_speed_mps: 10.0  # added to that where there are no ego poses
  acceleration_per_s: 0.3  # the share of that spread by which a velocity drifts in a second
  # Costs, in squared standard deviations.
  overlap_cost: 4.0
  class_change_cost: 10.0
  new_track_cost: 25.0

switch_pictures: 12
clip_frames: 40
