"""A decoder that follows docs/export.md, and imports nothing of perfeval."""

from math import atan2, cos, exp, pi, sin

import cv2
import numpy as np


def decode(run, model, rgb, window, intrinsics, conf):
    """`run` gives the output for an input, and `model` is what model.json holds."""
    x0, y0 = window[:2]
    crop = rgb[y0 : window[3], x0 : window[2]]
    (h, w), (full_width, full_height) = crop.shape[:2], model["input_px"]
    r = min(full_width / w, full_height / h)
    cw, ch = round(w * r), round(h * r)
    sx, sy = cw / w, ch / h
    width, height = (side + -side % model["stride_px"] for side in (cw, ch))
    if model["is_fixed"]:
        width, height = full_width, full_height
    left, top = (width - cw) // 2, (height - ch) // 2
    image = np.full((height, width, 3), 114, np.float32)
    image[top : top + ch, left : left + cw] = cv2.resize(
        crop, (cw, ch), None, 0, 0, cv2.INTER_LINEAR
    )
    output = run(image.transpose(2, 0, 1)[None] / 255)[0].T.astype(float)

    fx, fy, cx, cy = intrinsics
    camera = fx * sx, fy * sy, (cx - x0) * sx, (cy - y0) * sy
    for corners, score, class_id, o in suppressed(output, model, conf):
        box = np.clip(corners - [left, top, left, top], 0, [cw, ch, cw, ch])
        if box[2] > box[0] and box[3] > box[1]:
            yield {
                "cls_name": model["classes"][class_id],
                "confidence": score,
                "box": box / [sx, sy, sx, sy] + [x0, y0, x0, y0],
                **(in_3d(o, box, camera) if model["task"] == "mono3d" else {}),
            }


def suppressed(output, model, conf):
    end = 4 + len(model["classes"])
    scores, kept = output[:, 4:end].max(axis=1), []
    for anchor in sorted(np.flatnonzero(scores >= conf), key=lambda n: -scores[n]):
        row = output[anchor]
        corners = np.concatenate([row[:2] - row[2:4] / 2, row[:2] + row[2:4] / 2])
        class_id = row[4:end].argmax()
        rivals = (box for box, _, other_id, _ in kept if other_id == class_id)
        if all(iou(corners, box) <= model["nms"]["iou"] for box in rivals):
            kept.append((corners, scores[anchor], class_id, row[end:]))
    return kept[: model["nms"]["max_det"]]


def iou(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def facing(angle, guide):
    return angle + pi if cos(angle - guide) < 0 else angle


def wrapped(angle):
    return (angle + pi) % (2 * pi) - pi


def in_3d(o, box, camera):
    (x1, y1, x2, y2), (fx, fy, cx, cy) = box, camera
    mu, mv, unit = (x1 + x2) / 2, (y1 + y2) / 2, max(y2 - y1, 1)

    def point(a, b, z):
        return (mu + a * unit - cx) * z / fx, (mv + b * unit - cy) * z / fy, z

    depth = exp(o[2]) * fy / unit
    centre = point(o[0], o[1], depth)
    yaw = facing(atan2(o[7], o[8]) / 2, atan2(o[9], o[10])) + atan2(centre[0], depth)
    edges = []
    for e in (0, 1):
        starts = (13 + 15 * e + 3 * p for p in range(5))
        points = np.array([point(o[i], o[i + 1], depth + 2 * o[i + 2]) for i in starts])
        dx, _, dz = (points - points.mean(axis=0)).T
        theta = atan2(2 * dx @ dz, dx @ dx - dz @ dz) / 2
        along = dx * cos(theta) + dz * sin(theta)
        edge_yaw = facing(-theta + (pi / 2 if e == 0 else 0), yaw)
        edges.append((wrapped(edge_yaw), np.ptp(along) if e == 1 else np.nan))
    return {"solid": (*centre, *np.exp(o[4:7]), wrapped(yaw)), "edges": edges}
