# The checkpoint's data set, else the format that the root is in, else $NUSCENES, else demo.
name: auto
