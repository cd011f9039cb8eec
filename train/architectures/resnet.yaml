# A ResNet under YOLOv8n's neck. The name and the channels are set from the chosen timm model.
nc: 80
backbone:
  - [-1, 1, TorchVision, [512, resnet18, None, True, 2, True]]
  - [0, 1, Index, [128, 6]] # 1, stride 8
  - [0, 1, Index, [256, 7]] # 2, stride 16
  - [0, 1, Index, [512, 8]]
  - [-1, 1, SPPF, [256, 5]] # 4, stride 32
head:
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 2], 1, Concat, [1]]
  - [-1, 1, C2f, [128]] # 7
  - [-1, 1, nn.Upsample, [None, 2, nearest]]
  - [[-1, 1], 1, Concat, [1]]
  - [-1, 1, C2f, [64]] # 10
  - [-1, 1, Conv, [64, 3, 2]]
  - [[-1, 7], 1, Concat, [1]]
  - [-1, 1, C2f, [128]] # 13
  - [-1, 1, Conv, [128, 3, 2]]
  - [[-1, 4], 1, Concat, [1]]
  - [-1, 1, C2f, [256]] # 16
  - [[10, 13, 16], 1, Detect, [nc]]
