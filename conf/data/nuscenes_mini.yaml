name: nuscenes
version: v1.0-mini
