classes:
  Car: {group: face_3d, moving: true, height_m: 1.5}
  Van: {group: face_3d, moving: true, height_m: 2.2}
  Truck: {group: face_3d, large: true, moving: true, height_m: 3.3}
  Pedestrian: {group: complete_3d, moving: true}
  Person_sitting: {group: complete_3d}
  Cyclist: {group: complete_3d, moving: true}
  Tram: {group: face_3d, large: true}
  Misc: {group: 2d_only}

mapping:
  Person: Person_sitting  # its name in the tracking labels
  # COCO
  person: Pedestrian
  car: Car
  truck: Truck
