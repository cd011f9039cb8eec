# The six COCO classes that driving data sets label. The demo's baseline is trained on these.
classes:
  person: {group: complete_3d, moving: true}
  bicycle: {group: complete_3d, moving: true, height_m: 1.3}
  car: {group: face_3d, moving: true}
  motorcycle: {group: complete_3d, moving: true, height_m: 1.5}
  bus: {group: face_3d, large: true, moving: true, height_m: 3.4}
  truck: {group: face_3d, large: true, moving: true, height_m: 2.8}

mapping:
  motorbike: motorcycle
  pedestrian: person
  human.pedestrian.adult: person
  human.pedestrian.child: person
  human.pedestrian.construction_worker: person
  human.pedestrian.police_officer: person
  vehicle.bicycle: bicycle
  vehicle.bus.bendy: bus
  vehicle.bus.rigid: bus
  vehicle.car: car
  vehicle.motorcycle: motorcycle
  vehicle.truck: truck
  # T4
  pedestrian.adult: person
  pedestrian.child: person
  pedestrian.construction_worker: person
  pedestrian.police_officer: person
  vehicle.bus: bus
  vehicle.bus (bendy & rigid): bus
