"""A YOLO detector with a whole-box head and an edge head. See docs/training.md."""
