"""English."""

_ONCE = "{view}: each object counts once over all cameras, and is found if"
CONDITIONS = {
    "day_clear": "clear day",
    "day_rain": "rainy day",
    "night_clear": "clear night",
    "night_rain": "rainy night",
}

MESSAGES = {
    "title": "{model} on {data}",
    "scope": "{frames:,} frames of {scenes:,} scenes, taxonomy {taxonomy}, confidence {conf}, IoU"
    " {iou}. Brackets hold {level:.0%} intervals over scenes, where enough hold a figure.",
    "generated": "These figures are from generated scenes.",
    "check": "- `{name}`: {status}. {detail}",
    "checks.footer": "",
    "interval": "{low} to {high}",
    "interval.few_scenes": "too few scenes: {scenes}",
    "interval.uneven_scenes": "uneven scenes: worth {effective_scenes:g}",
    "with_unit": "{title} ({unit})",
    "yes": "yes",
    "by_class": "by class",
    "no": "no",
    "unknown": "unknown",
    "comma": ", ",
    "column.metric": "Metric",
    "column.cls_name": "Class",
    "column.roi": "View",
    "column.frame_name": "Frame",
    "column.bucket": "Group",
    "column.kind": "Kind",
    "column.slice": "Slice",
    "column.precision_gap": "Precision gap",
    "column.indicative": "Small sample",
    "column.errors_of": "Among",
    "column.track_id": "Track",
    "column.ttc_s": "Time to collision (s)",
    "column.gap_m": "Gap (m)",
    "column.closing_speed_mps": "Closing speed (m/s)",
    "column.frames": "Frames",
    "column.critical": "Critical",
    "column.confidence": "Confidence",
    "column.error_kind": "Error kind",
    "heading.path": "In the car's path",
    "heading.checks": "Checks",
    "heading.headline": "Headline",
    "heading.groups": "By class group",
    "heading.classes": "By class",
    "heading.range": "By range",
    "heading.lateral": "By lateral offset",
    "heading.errors": "3D errors",
    "heading.edges": "Direct against edge",
    "heading.benchmarks": "Benchmarks",
    "heading.slices": "Your slices",
    "heading.weakest": "Weakest slices",
    "heading.pictures": "Worst cases",
    "plot.error_by_position": "Error against range and lateral offset",
    "plot.birds_eye_errors": "Misses and errors from above",
    "plot.direct_vs_edge": "Direct and edge yaw errors",
    "large_vehicles": "Large vehicles that show two faces",
    "unpredicted": "These tables count the classes that the model never predicts too, which lowers"
    " recall and AP. They have {count:,} of the {total:,} objects of the view {view}.",
    "all_classes": "all",
    "rows_shown": "Of {total:,} rows, these {shown:,} have the most objects. {file} has all.",
    "benchmark.rows_shown": "Of {total:,} rows, these {shown:,} have objects in the most scenes."
    " benchmarks.md and benchmarks.csv have all.",
    "and_more": "and {count:,} more",
    "lateral_bin": "{low:g} to {high:g} m",
    "and_then": "; ",
    "benchmark.absent": "There is no score {name}, because it needs {missing}.",
    "benchmark.caveats": "{title}. Not the leaderboard's score: {reasons}.",
    "caveat.other_data": "the data is not {benchmark}",
    "caveat.part_of_split": "it is on {frames:,} of the {total:,} frames of {split}",
    "caveat.part_of_samples": "it is on {samples:,} of the {total:,} samples of {split}",
    "caveat.other_split": "these {frames:,} frames are none of its usual splits ({splits})",
    "caveat.cameras": "only boxes in the view of {cameras} count",
    "caveat.no_labels": "there are no labels of {classes}",
    "caveat.no_predictions": "nothing is predicted for {classes}",
    "caveat.few_labels": "under {least} labels cap the AP of {classes}",
    "caveat.columns": "the {side} lack {columns}",
    "caveat.window": "the model saw only a window of each image",
    "caveat.cut_off": "scores under {conf:g} were cut off",
    "caveat.table_without_attributes": "a table has no attributes, which lowers NDS",
    "caveat.too_many_boxes": "only the {most} most confident boxes of a sample count",
    "caveat.taxonomy": "the taxonomy merges, renames or leaves out some of its classes",
    "caveat.unlisted": "{count:,} of the {total:,} frames have no file or entry of results",
    "caveat.other_classes": "the data does not have its {count} classes",
    "caveat.copies": "exact copies of a box count once",
    "caveat.untracked": "boxes without a track id are left out",
    "caveat.without_3d": "boxes that have no 3D box are left out ({count:,})",
    "caveat.without_track": "boxes that have no track id are left out ({count:,})",
    "caveat.repeated_track": "boxes that repeat a track id within their sample are left out"
    " ({count:,})",
    "caveat.tracked_per_camera": "each camera was tracked by itself",
    "no_3d.model": "There are no 3D figures, because the model gives only 2D boxes.",
    "no_3d.labels": "There are no 3D figures, because the labels are only 2D boxes.",
    "no_3d.matches": "There are no 3D figures, because no 3D object was found at this confidence.",
    "absent.model": "There is no view {view}, because the model gives no 3D boxes.",
    "absent.labels": "There is no view {view}, because the labels have no 3D boxes.",
    "absent.whole_image": "There is no view {view}, because no ROI with 3D boxes covers the whole"
    " image.",
    "match.center": _ONCE + " a detection's centre is within {distance_m:g} m of it on the ground.",
    "match.center_by_range": _ONCE + " a detection's centre is within {distance_m:g} m of it on the"
    " ground, or {percent:g} % of its range if that is more.",
    "match.iou_bev": _ONCE + " a detection's footprint overlaps its own by IoU {iou:g}.",
    "match.iou_3d": _ONCE + " a detection's volume overlaps its own by IoU {iou:g}.",
    "path.screen": "This is a geometric screen on the recorded drive, not a proof of safety. An"
    " object is in the path if it comes within {half_width_m:g} m of the next {length_m:g} m of the"
    " car's line. There it is critical if it is under {ttc_s:g} s from collision, or under"
    " {near_m:g} m from the camera. A miss or a phantom that lasts over consecutive frames is one"
    " event, and is shown at its worst moment.",
    "path.compared": "Critical recall and phantoms are a geometric screen on the recorded drive,"
    " not a proof of safety.",
    "path.null": "No value for {keys}. Missing: {missing}.",
    "path.lacks.boxes": "3D boxes in the labels",
    "path.lacks.identities": "track_id in the labels",
    "path.lacks.times": "scenes of frames with time_s",
    "path.lacks.front": "a camera that is known to look ahead (name it in path.camera)",
    "path.lacks.model_boxes": "3D boxes from the model",
    "path.lacks.tracks": "a track_id that lasts for more than one frame",
    "path.straight": "The frames have no sequence of poses, so the path is taken to be straight"
    " ahead of the camera. In a bend that is not where the car went.",
    "path.partly_straight": "{frames:,} of the {total:,} frames are in no sequence of poses, so"
    " their path is taken to be straight ahead of the camera.",
    "path.no_front": "{frames:,} of the {total:,} frames have no path, because no front camera is"
    " known for them. That takes poses, and for a car that stands also path.camera.",
    "path.untimed": "{frames:,} of the {total:,} frames have no time_s, no other frame within"
    " path.max_gap_s, or a scene in which a time repeats. Their objects have no closing speed, and"
    " a scene without times is not in the rate of phantoms.",
    "path.unknown_labels": "{view}: labels that lack a 3D box, a path or a closing speed may be"
    " critical, and are not counted ({count:,}).",
    "path.unknown_detections": "{view}: false detections that lack a 3D box or a path may be"
    " phantoms, and are not counted ({count:,}).",
    "path.renamed": "The data has its own column {name}, so in conditions and in the table of"
    " objects the path's is {shown}.",
    "path.events": "{view}. {misses}. {phantoms}.",
    "path.misses": "Critical misses: {count:,}",
    "path.near_misses": "Critical misses, by their gap alone: {count:,}",
    "path.misses_unknown": "Critical misses: unknown",
    "path.phantoms": "Phantoms in the path: {count:,}",
    "path.phantoms_unknown": "Phantoms in the path: unknown",
    "path.shown": " Here are {shown:,} of the {total:,}: the lowest times to collision, then the"
    " nearest that have none. {view}/critical_events.csv has them all.",
    "ground.bounded": "Its errors are those of the objects that it found, so read them beside"
    " recall.",
    "ground.merged": "{labels_merged:,} labels and {detections_merged:,} detections were merged"
    " into another camera's box of the same object.",
    "ground.without_3d": "{labels_without_3d:,} labels and {detections_without_3d:,} detections"
    " have no 3D box, and are left out of this view.",
    "ground.unused_poses": "The poses of {frames_with_unused_poses:,} frames are not used, because"
    " their scene has a frame without one, or a world whose z is not up. Each camera's own ground"
    " stands in.",
    "ground.lone_frames": "{lone_frames:,} frames share their instant with no other camera, so an"
    " object that another sees too counts twice. To merge them, give the frames poses, and a"
    " sample_token or times within merge_time_s.",
    "ground.no_scenes": "The frames are of several cameras but have no scenes, so none are merged,"
    " and an object that two cameras see counts twice. Give the frames a column scene.",
    "ground.nearly_merged": "{labels_nearly_merged:,} labels lie within merge_distance_m of another"
    " camera's label of their class, and count as other objects. If they are the same, give them"
    " one track_id, or raise merge_label_distance_m.",
    "ground.far_from_the_car": "In {frames_far_from_their_car:,} frames, ego_x and ego_y are far"
    " from the camera's pose, so range_m is from the camera. Give the car's position in the world.",
    "tracks.no_ids": "There are no figures over time, because the labels have no track_id.",
    "tracks.no_scenes": "There are no figures over time, because the frames have no scenes.",
    "tracks.some_without_id": "{count:,} of {total:,} labels have no track_id, and are left out of"
    " the figures over time.",
    "tracks.ambiguous": "{count:,} of {total:,} labels are left out of the figures over time,"
    " because their track_id names two objects of one class at once. Give each object its own.",
    "tracks.untimed": "{count:,} of {total:,} tracks have no delay, gaps, flickers or jitter. These"
    " need a time_s on every frame of the scene, no two alike in one camera, and frames at most"
    " path.max_gap_s apart.",
    "tracks.labels_2d": "Tracks have no ranges, jitter or time to collision, because the labels"
    " have no 3D boxes.",
    "tracks.model_2d": "Tracks have no jitter, because the model gives no 3D boxes.",
    "slices.empty": "No labelled object fits slices.{name}: {condition}",
}
