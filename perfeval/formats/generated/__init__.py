"""Seeded driving scenes, drawn with OpenCV and stored as a nuScenes data set."""
