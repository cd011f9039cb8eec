"""A decoder that follows docs/export.md, and imports nothing of perfeval."""

from math import acos, atan, atan2, cos, degrees, exp, log, pi, sin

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
    found = []
    for corners, score, class_id, o in suppressed(output, model, min(conf, 0.25)):
        box = np.clip(corners - [left, top, left, top], 0, [cw, ch, cw, ch])
        if box[2] > box[0] and box[3] > box[1]:
            each = {
                "cls_name": model["classes"][class_id],
                "confidence": score,
                "box": box / [sx, sy, sx, sy] + [x0, y0, x0, y0],
            }
            if model["votes"]:
                corners, o = vote(output, model, corners, class_id) or (corners, o)
                box = np.clip(corners - [left, top, left, top], 0, [cw, ch, cw, ch])
            found.append(each | {"class_id": class_id, "content_box": box, "o": o})
    if model["task"] == "mono3d":
        found = [each | pose(each, camera) for each in found]
        if model["prior"]:
            weigh(found, model["prior"], camera, (cw, ch))
        found = [each | in_3d(each, camera, (cw, ch), model) for each in found]
    return [each for each in found if each["confidence"] >= conf]


def suppressed(output, model, conf):
    end = 4 + len(model["classes"])
    scores, kept = output[:, 4:end].max(axis=1), []
    for anchor in sorted(np.flatnonzero(scores >= conf), key=lambda n: -scores[n]):
        row = output[anchor]
        corners, class_id = corners_of(row), row[4:end].argmax()
        rivals = (box for box, _, other_id, _ in kept if other_id == class_id)
        if all(iou(corners, box) <= model["nms"]["iou"] for box in rivals):
            kept.append((corners, scores[anchor], class_id, row[end:]))
    return kept[: model["nms"]["max_det"]]


def corners_of(row):
    return np.concatenate([row[:2] - row[2:4] / 2, row[:2] + row[2:4] / 2])


def vote(output, model, corners, class_id):
    sure = output[output[:, 4 + class_id] >= 0.05]
    if voters := [row for row in sure if iou(corners_of(row), corners) > 0.7]:
        mean = np.average(voters, axis=0, weights=[row[4 + class_id] for row in voters])
        return corners_of(mean), mean[4 + len(model["classes"]) :]
    return None


def iou(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)


def facing(angle, guide):
    return angle + pi if cos(angle - guide) < 0 else angle


def wrapped(angle):
    return (angle + pi) % (2 * pi) - pi


def point(box, camera, a, b, z):
    (x1, y1, x2, y2), (fx, fy, cx, cy) = box, camera
    mu, mv, unit = (x1 + x2) / 2, (y1 + y2) / 2, max(y2 - y1, 1)
    return np.array([(mu + a * unit - cx) * z / fx, (mv + b * unit - cy) * z / fy, z])


def pose(each, camera):
    o, box = each["o"], each["content_box"]
    depth = exp(o[2]) * camera[1] / max(box[3] - box[1], 1)
    alpha = facing(atan2(o[7], o[8]) / 2, atan2(o[9], o[10]))
    yaw = alpha + atan2(point(box, camera, o[0], o[1], depth)[0], depth)
    return {"depth": depth, "yaw": yaw}


def weigh(found, prior, camera, content):
    (fx, fy, cx, cy), g, feet = camera, prior["ground"], []
    known = [(each, k) for each in found if (k := prior["classes"][each["class_id"]])]
    for each, k in known:
        (x1, y1, x2, y2), yaw = each["content_box"], each["yaw"]
        if min(x1, y1, content[0] - x2, content[1] - y2) <= 2:
            continue
        m, b = ((x1 + x2) / 2 - cx) / fx, (y2 - cy) / fy
        w, h = max(x2 - x1, 1) / fx, max(y2 - y1, 1) / fy
        across = k["length_m"] * abs(cos(yaw - atan(m))) + k["width_m"] * abs(sin(yaw - atan(m)))
        shaped = exp(np.dot(k["depth_weights"], [1, h, log(w / h), log(across), abs(m)])) / h
        d = (each["depth"] * shaped) ** 0.5
        length, width = np.exp(each["o"][4:6])
        near = d - (length * abs(sin(yaw)) + width * abs(cos(yaw))) / 2
        t = np.array([1, near, m * d])
        v = g["roughness_m"] ** 2 + (g["mean"][0] * k["depth_spread"]) ** 2
        feet.append((each, k, d, b * near - t @ g["mean"], t * g["spread"], v))
    sure = [(below, s, v) for each, _, _, below, s, v in feet if each["confidence"] >= 0.25]
    c = np.linalg.inv(np.eye(3) + sum(np.outer(s, s) / v for _, s, v in sure))
    plane = c @ sum((s * below / v for below, s, v in sure), np.zeros(3))
    for each, k, d, below, s, v in feet:
        v += s @ c @ s if each["confidence"] < 0.25 else 0
        each["depth"] = d * exp(-g["mean"][0] * k["depth_spread"] ** 2 * (below - s @ plane) / v)


def in_3d(each, camera, content, model):
    o, box, depth, yaw = (each[key] for key in ("o", "content_box", "depth", "yaw"))
    centre, size, edges = point(box, camera, o[0], o[1], depth), np.exp(o[4:7]), []
    r = centre * [model["edge_depth"] == "ray", 0, 1]
    r, limits = r / np.linalg.norm(r), model["edge"]
    for e in (0, 1):
        starts = [13 + 15 * e + 3 * p for p in range(5)]
        rays = np.array([point(box, camera, o[i], o[i + 1], 1) for i in starts])
        points = rays * ((r @ centre + 2 * o[2:][starts]) / (rays @ r))[:, None]
        pixels = points[:, :2] / points[:, 2:] * camera[:2] + camera[2:]
        dx, _, dz = (points - points.mean(axis=0)).T
        theta = atan2(2 * dx @ dz, dx @ dx - dz @ dz) / 2
        length = np.ptp(dx * cos(theta) + dz * sin(theta))
        visibility = 1 / (1 + exp(-o[11 + e]))
        visible = visibility >= limits["min_visibility"]
        clear = (
            visible
            and ((pixels >= 0) & (pixels <= content)).all()
            and np.linalg.norm(pixels[4] - pixels[0]) >= limits["min_length_px"]
            and np.std(dz * cos(theta) - dx * sin(theta)) <= limits["max_rms_m"]
        )
        edge_yaw = wrapped(facing(-theta + (pi / 2 if e == 0 else 0), yaw))
        edges.append((clear, visible, length if visible else visibility, e, edge_yaw, length))
    clear, _, _, e, edge_yaw, length = max(edges)
    corner_deg = degrees(acos(min(abs(cos(edges[0][4] - edges[1][4])), 1)))
    confident = (
        clear
        and abs(length / size[1 - e] - 1) <= limits["max_length_error_share"]
        and (not edges[1 - e][1] or corner_deg <= limits["max_corner_error_deg"])
    )
    return {
        "solid": (*centre, *size, wrapped(yaw)),
        "edge": (edge_yaw, length if e == 1 else np.nan),
        "edge_confident": confident,
    }
