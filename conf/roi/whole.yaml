roi0:
  scale: 1.0
  focus_range_m: 30
