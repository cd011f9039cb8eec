"""Fine-tuning: 2D detectors through Ultralytics, and mono3d."""

import perfeval.inference.ultralytics  # noqa: F401  It sets that library up for every module here.
