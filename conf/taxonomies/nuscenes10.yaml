classes:
  car: {group: face_3d, moving: true}
  truck: {group: face_3d, large: true, moving: true, height_m: 2.8}
  bus: {group: face_3d, large: true, moving: true, height_m: 3.4}
  trailer: {group: face_3d, large: true, moving: true, height_m: 3.8}
  construction_vehicle: {group: face_3d, large: true}
  pedestrian: {group: complete_3d, moving: true}
  motorcycle: {group: complete_3d, moving: true, height_m: 1.5}
  bicycle: {group: complete_3d, moving: true, height_m: 1.3}
  traffic_cone: {group: 2d_only}
  barrier: {group: complete_3d}

mapping:
  # COCO
  person: pedestrian
  motorbike: motorcycle
  # nuscenes23, as the devkit maps it
  human.pedestrian.adult: pedestrian
  human.pedestrian.child: pedestrian
  human.pedestrian.construction_worker: pedestrian
  human.pedestrian.police_officer: pedestrian
  movable_object.barrier: barrier
  movable_object.trafficcone: traffic_cone
  vehicle.bicycle: bicycle
  vehicle.bus.bendy: bus
  vehicle.bus.rigid: bus
  vehicle.car: car
  vehicle.construction: construction_vehicle
  vehicle.motorcycle: motorcycle
  vehicle.trailer: trailer
  vehicle.truck: truck
  # T4
  pedestrian.adult: pedestrian
  pedestrian.child: pedestrian
  pedestrian.construction_worker: pedestrian
  pedestrian.police_officer: pedestrian
  movable_object.traffic_cone: traffic_cone
  vehicle.bus: bus
  vehicle.bus (bendy & rigid): bus
