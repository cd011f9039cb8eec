# The data set that the checkpoint was trained on, else $NUSCENES, else demo.
name: auto
