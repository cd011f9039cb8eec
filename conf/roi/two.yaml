roi0:
  scale: 1.0
  focus_range_m: 30
roi1:
  scale: 0.5
  focus_range_m: 80
