"""Pure functions from tables of labels and detections to figures. Nothing here reads or writes."""
