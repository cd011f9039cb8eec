classes:
  animal: {group: 2d_only}
  human.pedestrian.adult: {group: complete_3d, moving: true}
  human.pedestrian.child: {group: complete_3d}
  human.pedestrian.construction_worker: {group: complete_3d}
  human.pedestrian.personal_mobility: {group: complete_3d}
  human.pedestrian.police_officer: {group: complete_3d}
  human.pedestrian.stroller: {group: complete_3d}
  human.pedestrian.wheelchair: {group: complete_3d}
  movable_object.barrier: {group: complete_3d}
  movable_object.debris: {group: 2d_only}
  movable_object.pushable_pullable: {group: 2d_only}
  movable_object.trafficcone: {group: 2d_only}
  static_object.bicycle_rack: {group: 2d_only}
  vehicle.bicycle: {group: complete_3d, moving: true, height_m: 1.3}
  vehicle.bus.bendy: {group: face_3d, large: true, moving: true, height_m: 3.4}
  vehicle.bus.rigid: {group: face_3d, large: true, moving: true, height_m: 3.4}
  vehicle.car: {group: face_3d, moving: true}
  vehicle.construction: {group: face_3d, large: true}
  vehicle.emergency.ambulance: {group: face_3d, large: true}
  vehicle.emergency.police: {group: face_3d, large: true}
  vehicle.motorcycle: {group: complete_3d, moving: true, height_m: 1.5}
  vehicle.trailer: {group: face_3d, large: true, moving: true, height_m: 3.8}
  vehicle.truck: {group: face_3d, large: true, moving: true, height_m: 2.8}

mapping:
  # COCO
  person: human.pedestrian.adult
  car: vehicle.car
  truck: vehicle.truck
  bus: vehicle.bus.rigid
  bicycle: vehicle.bicycle
  motorcycle: vehicle.motorcycle
  motorbike: vehicle.motorcycle
  # the rest of nuscenes10
  pedestrian: human.pedestrian.adult
  trailer: vehicle.trailer
  construction_vehicle: vehicle.construction
  barrier: movable_object.barrier
  traffic_cone: movable_object.trafficcone
  # T4
  pedestrian.adult: human.pedestrian.adult
  pedestrian.child: human.pedestrian.child
  pedestrian.construction_worker: human.pedestrian.construction_worker
  pedestrian.personal_mobility: human.pedestrian.personal_mobility
  pedestrian.police_officer: human.pedestrian.police_officer
  pedestrian.stroller: human.pedestrian.stroller
  pedestrian.wheelchair: human.pedestrian.wheelchair
  movable_object.traffic_cone: movable_object.trafficcone
  static_object.bicycle rack: static_object.bicycle_rack
  vehicle.bus: vehicle.bus.rigid
  vehicle.bus (bendy & rigid): vehicle.bus.rigid
  vehicle.ambulance: vehicle.emergency.ambulance
  vehicle.police: vehicle.emergency.police
