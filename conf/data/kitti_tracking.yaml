name: kitti_tracking
