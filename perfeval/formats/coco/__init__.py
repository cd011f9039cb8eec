"""COCO's results."""
