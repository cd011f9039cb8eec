"""English."""

_ONCE = "{view}: each object counts once over all cameras, and is found if"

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
    "column.metric": "Metric",
    "column.cls_name": "Class",
    "column.roi": "View",
    "column.frame_name": "Frame",
    "column.bucket": "Bucket",
    "column.kind": "Kind",
    "column.slice": "Slice",
    "column.indicative": "Indicative",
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
    "all_classes": "all",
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
    "caveat.too_many_boxes": "only the {most} most confident boxes of a sample count",
    "caveat.taxonomy": "the taxonomy merges, renames or leaves out some of its classes",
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
    "slices.empty": "No labelled object fits slices.{name}: {condition}",
}
