# YOLOv8's layout, thin enough that its weights stay under 3 MB with the mono3d heads.
nc: 80
reg_max: 8
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, C2f, [32, True]]
  - [-1, 1, Conv, [48, 3, 2]]
  - [-1, 2, C2f, [48, True]] # 4, stride 8
  - [-1, 1, Conv, [80, 3, 2]]
  - [-1, 2, C2f, [80, True]] # 6, stride 16
  - [-1, 1, Conv, [112, 3, 2]]
  - [-1, 1, C2f, [112, True]]
  - [-1, 1, SPPF, [112, 5]] # 9, stride 32
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 6], 1, Concat, [1]]
  - [-1, 1, C2f, [80]] # 12
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 2, C2f, [48]] # 15
  - [-1, 1, Conv, [48, 3, 2]]
  - [[-1, 12], 1, Concat, [1]]
  - [-1, 1, C2f, [80]] # 18
  - [-1, 1, Conv, [80, 3, 2]]
  - [[-1, 9], 1, Concat, [1]]
  - [-1, 1, C2f, [112]] # 21
  - [[15, 18, 21], 1, Detect, [nc]]
