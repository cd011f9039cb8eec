name: kitti
