"""Detectors and trackers: what turns images into boxes, and boxes into tracks."""
