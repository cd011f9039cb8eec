# The ten classes of BDD100K's detection labels of 2020.
classes:
  pedestrian: {group: complete_3d, moving: true}
  rider: {group: complete_3d, moving: true}
  car: {group: face_3d, moving: true, height_m: 1.5}
  truck: {group: face_3d, large: true, moving: true, height_m: 2.8}
  bus: {group: face_3d, large: true, moving: true, height_m: 3.4}
  train: {group: face_3d, large: true, moving: true, height_m: 3.6}
  motorcycle: {group: complete_3d, moving: true, height_m: 1.5}
  bicycle: {group: complete_3d, moving: true, height_m: 1.3}
  traffic light: {group: 2d_only}
  traffic sign: {group: 2d_only}

mapping:
  # The labels of 2018. COCO's person is among them.
  person: pedestrian
  bike: bicycle
  motor: motorcycle
  van: car
  caravan: car
