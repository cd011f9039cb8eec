"""nuScenes' tables and submissions."""
