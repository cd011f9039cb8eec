"""The output folder, its versions and their migrations."""
