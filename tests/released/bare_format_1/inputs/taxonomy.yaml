name: own
classes:
  bus:
    group: face_3d
    large: true
    moving: true
    height_m: 3.4
  car:
    group: face_3d
    large: false
    moving: true
    height_m: 1.7
  pedestrian:
    group: complete_3d
    large: false
    moving: true
    height_m: 1.7
mapping:
  person: pedestrian
shared_classes:
- bus
- car
- pedestrian
