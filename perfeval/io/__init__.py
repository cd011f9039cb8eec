"""Text, tables, images and paths, and what is said on the console."""
