"""Fine-tuning: 2D detectors through Ultralytics, and mono3d."""
