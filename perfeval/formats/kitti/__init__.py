"""KITTI's object and tracking layouts."""
