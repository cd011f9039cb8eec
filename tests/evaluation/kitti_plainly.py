"""KITTI's object benchmark, slowly and plainly: every frame is matched anew at each threshold."""

import math
from collections import namedtuple
from functools import cache

from shapely import affinity, box

Line = namedtuple(
    "Line",
    "cls_name truncated occluded alpha x1 y1 x2 y2 height width length x y z yaw confidence",
    defaults=[None],
)
LEVELS = {"easy": (40, 0, 0.15), "moderate": (25, 1, 0.3), "hard": (25, 2, 0.5)}
NEIGHBOUR = {"Car": "Van", "Pedestrian": "Person_sitting", "Cyclist": None}
MIN_IOU = {
    "kitti": {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5},
    "kitti_loose": {"Car": 0.5, "Pedestrian": 0.25, "Cyclist": 0.25},
}


@cache
def shape(line, space):
    if space == "2d":
        return box(line.x1, line.y1, line.x2, line.y2)
    centred = box(-line.length / 2, -line.width / 2, line.length / 2, line.width / 2)
    return affinity.translate(affinity.rotate(centred, -line.yaw, use_radians=True), line.x, line.z)


@cache
def overlap(result, label, space):
    """The IoU, and the share of the result."""
    first, second = shape(result, space), shape(label, space)
    shared, result_size, label_size = first.intersection(second).area, first.area, second.area
    if space == "3d":
        top = max(result.y - result.height, label.y - label.height)
        shared *= max(0, min(result.y, label.y) - top)
        result_size, label_size = result_size * result.height, label_size * label.height
    if not shared:
        return 0, 0
    return shared / (result_size + label_size - shared), shared / result_size


def thresholds_of(scores, label_count):
    chosen, recall = [], 0
    for rank, score in enumerate(sorted(scores, reverse=True), 1):
        next_is_nearer = (rank + 1) / label_count - recall < recall - rank / label_count
        if rank == len(scores) or not next_is_nearer:
            chosen.append(score)
            recall += 1 / 40
    return chosen


def curves(frames, cls_name, space, min_iou, level):
    """Precision and orientation similarity at 41 points, or None without labels."""
    min_height_px, max_occluded, max_truncated = LEVELS[level]

    def counts(label):
        visible = label.occluded <= max_occluded and label.truncated <= max_truncated
        return label.cls_name == cls_name and visible and label.y2 - label.y1 > min_height_px

    def is_low(result):
        return int(abs(result.y2 - result.y1)) < min_height_px

    def matched(labels, results, merit):
        """The true pairs, and the results that no label took."""
        left, pairs = [r for r in results if r.cls_name == cls_name or is_low(r)], []
        for label in labels:
            if label.cls_name not in (cls_name, NEIGHBOUR[cls_name]):
                continue
            if near := [r for r in left if overlap(r, label, space)[0] > min_iou]:
                best = max(near, key=lambda result, label=label: merit(result, label))
                left.remove(best)
                if counts(label) and not is_low(best):
                    pairs.append((label, best))
        return pairs, left

    def by_overlap(result, label):
        return 0 if is_low(result) else overlap(result, label, space)[0]

    label_count = sum(counts(label) for labels, _ in frames for label in labels)
    if not label_count:
        return None
    scores = [
        result.confidence
        for labels, results in frames
        for _, result in matched(labels, results, lambda result, _: result.confidence)[0]
    ]

    @cache
    def point(threshold):
        true = false = similarity = 0
        for labels, results in frames:
            passing = [result for result in results if result.confidence >= threshold]
            pairs, left = matched(labels, passing, by_overlap)
            regions = [label for label in labels if label.cls_name == "DontCare"]
            true += len(pairs)
            similarity += sum((1 + math.cos(a.alpha - b.alpha)) / 2 for a, b in pairs)
            false += sum(
                not is_low(result) and all(overlap(result, r, space)[1] <= min_iou for r in regions)
                for result in left
            )
        return true / (true + false), similarity / (true + false)

    points = [point(threshold) for threshold in thresholds_of(scores, label_count)]
    points += [(0, 0)] * (41 - len(points))
    return [[max(each[k] for each in points[n:]) for n in range(41)] for k in (0, 1)]


def plain_scores(frames):
    """By path. `frames` are pairs of labels and results, which have all classes, 3D and alpha."""
    scores, curves_of = {}, cache(lambda *task: curves(frames, *task))
    for key, limits in MIN_IOU.items():
        for cls_name in NEIGHBOUR:
            for measure in ("2d", "aos", "bev", "3d"):
                space = "2d" if measure == "aos" else measure
                min_iou = (MIN_IOU["kitti"] if space == "2d" else limits)[cls_name]
                for level in LEVELS:
                    both = curves_of(cls_name, space, min_iou, level)
                    curve = both[measure == "aos"] if both else [math.nan] * 41
                    scores[key, cls_name, measure, level, "ap40"] = 100 * sum(curve[1:]) / 40
                    scores[key, cls_name, measure, level, "ap11"] = 100 * sum(curve[::4]) / 11
    return scores
