"""What findings say, in English and in Chinese. Each entry has both."""

_Texts = dict[str, tuple[str, str]]

_AGAINST = {"misses": (", against {beside_b} of {others}.", "，{others}为 {beside_b}。")}
_AGAINST_OTHERS = ", against {beside_b} for {others}.", "，{others}为 {beside_b}。"
_AGAINST_A = ", against {inside_a} for a", "，而 a 为 {inside_a}"
# Of each kind of error: of one run, and of b.
_SENTENCES = {
    "misses": (
        ("Finds {inside_b} of {objects}", "{objects}，检出率为 {inside_b}"),
        ("b finds {inside_b} of {objects}", "{objects}，b 的检出率为 {inside_b}"),
    ),
    "false": (
        ("{inside_b} of its detections of {objects} are right", "{objects}，精确率为 {inside_b}"),
        (
            "{inside_b} of b's detections of {objects} are right",
            "{objects}，b 的精确率为 {inside_b}",
        ),
    ),
    **{
        kind: (
            (
                f"{english.capitalize()} for {{inside_b}} of found {{objects}}",
                f"{{objects}}在检出后，{chinese}的占 {{inside_b}}",
            ),
            (
                f"Where both find them, b's {english} for {{inside_b}} of {{objects}}",
                f"{{objects}}在两者均检出时，b {chinese}的占 {{inside_b}}",
            ),
        )
        for kind, english, chinese in (
            ("vertical", "depth is off by more than {limit:g} m", "深度误差超过 {limit:g} m "),
            (
                "horizontal",
                "lateral position is off by more than {limit:g} m",
                "横向误差超过 {limit:g} m ",
            ),
            ("yaw", "yaw is off by {limit:g}° or more", "偏航角误差不小于 {limit:g}° "),
            ("flips", "heading is back to front", "朝向反转"),
        )
    },
}
_CLASSES = {
    "car": ("cars", "轿车"),
    "van": ("vans", "厢式车"),
    "truck": ("trucks", "卡车"),
    "bus": ("buses", "公交车"),
    "tram": ("trams", "有轨电车"),
    "train": ("trains", "火车"),
    "trailer": ("trailers", "挂车"),
    "construction_vehicle": ("construction vehicles", "工程车"),
    "vehicle": ("vehicles", "车辆"),
    "pedestrian": ("pedestrians", "行人"),
    "person": ("people", "人"),
    "person_sitting": ("sitting people", "坐着的人"),
    "cyclist": ("cyclists", "骑行者"),
    "rider": ("riders", "骑手"),
    "bicycle": ("bicycles", "自行车"),
    "motorcycle": ("motorcycles", "摩托车"),
    "barrier": ("barriers", "路障"),
    "traffic_cone": ("traffic cones", "锥桶"),
    "traffic light": ("traffic lights", "交通灯"),
    "traffic sign": ("traffic signs", "交通标志"),
}
# By quantity and relation. One that goes on to name a value or a sign comes before the plain one.
_PLACES: _Texts = {
    "range_m.from": ("beyond {low} m", "{low} m 以外"),
    "range_m.under": ("within {high} m", "{high} m 以内"),
    "range_m.between": ("from {low} to {high} m away", "距离 {low} 至 {high} m "),
    "z.from": ("at a depth of {low} m or more", "深度不小于 {low} m "),
    "z.under": ("at a depth under {high} m", "深度小于 {high} m "),
    "z.between": ("at a depth of {low} to {high} m", "深度 {low} 至 {high} m "),
    "x.from.0": ("on the right", "位于右侧"),
    "x.under.0": ("on the left", "位于左侧"),
    "x.from": ("at least {low} m to the right", "偏右至少 {low} m "),
    "x.under": ("on the left or under {high} m to the right", "位于左侧或偏右不足 {high} m "),
    "x.from.negative": (
        "on the right or at most {size} m to the left",
        "位于右侧或偏左不超过 {size} m ",
    ),
    "x.under.negative": ("over {size} m to the left", "偏左超过 {size} m "),
    "side_m.from": ("at least {low} m to either side", "横向偏移至少 {low} m "),
    "side_m.under": ("within {high} m of the camera's axis", "横向偏移小于 {high} m "),
    "side_m.between": ("{low} to {high} m to either side", "横向偏移 {low} 至 {high} m "),
    "camera.is": ("in the camera {value}", "相机 {value} 中"),
    "location.is": ("in {value}", "位于 {value} "),
    "night.true": ("at night", "夜间"),
    "night.false": ("by day", "白天"),
    "rain.true": ("in rain", "雨天"),
    "rain.false": ("without rain", "无雨时"),
    "tag.true": ("in frames tagged {name}", "所在帧带有标签 {name} "),
    "tag.false": ("in frames not tagged {name}", "所在帧没有标签 {name} "),
    "in_path.true": ("in the car's path", "位于行驶路径上"),
    "in_path.false": ("outside the car's path", "位于行驶路径外"),
    "critical.true": ("in a critical position", "处于关键位置"),
    "critical.false": ("in no critical position", "不处于关键位置"),
    "cut_status.is.cut": ("cut by the image's border", "被图像边界截断"),
    "cut_status.is.non_cut": ("not cut by the image's border", "未被图像边界截断"),
    "face_visibility.is.front_rear_only": ("seen from the front or rear", "仅可见车头或车尾"),
    "face_visibility.is.side only": ("seen from the side", "仅可见侧面"),
    "face_visibility.is.two-face": ("seen at an angle", "可见两个面"),
}
# What follows "with": a title, and after | the unit. A user's column goes by its name.
_TRAITS: _Texts = {
    "height_px": ("a box height| px", "框高| px"),
    "width_px": ("a box width| px", "框宽| px"),
    "x": ("a lateral offset (x)| m", "横向位置（x）| m"),
    "y": ("a drop from the camera to the centre (y)| m", "中心低于相机的距离（y）| m"),
    "length": ("a length| m", "长度| m"),
    "width": ("a width| m", "宽度| m"),
    "height": ("a height| m", "高度| m"),
    "yaw": ("a yaw| rad", "偏航角| rad"),
    "bbox_diag_px": ("a box diagonal| px", "框对角线| px"),
    "difficulty": ("an occlusion level (difficulty)", "遮挡等级（difficulty）"),
    "num_points": ("a point count", "点数"),
    "ttc_s": ("a time to collision| s", "碰撞时间| s"),
    "closing_speed_mps": ("a closing speed| m/s", "接近速度| m/s"),
    "blank.true": ("no value for {name}", "{name} 为空"),
    "blank.false": ("a value for {name}", "{name} 不为空"),
}
_EDGES: _Texts = {
    f"{key}.{relation}": (f"the box's {english} {place}", f"框的{chinese}{place_zh}")
    for line, line_zh, before, after, edges in (
        (
            "column",
            "列",
            ("left of", "左侧"),
            ("at or right of", "或其右侧"),
            [("x1", "left edge", "左边缘"), ("x2", "right edge", "右边缘")],
        ),
        (
            "row",
            "行",
            ("above", "上方"),
            ("at or below", "或其下方"),
            [("y1", "top", "上边缘"), ("y2", "bottom", "下边缘")],
        ),
    )
    for key, english, chinese in edges
    for relation, place, place_zh in (
        ("under", f"{before[0]} pixel {line} {{high}}", f"在第 {{high}} {line_zh}像素{before[1]}"),
        ("from", f"{after[0]} pixel {line} {{low}}", f"在第 {{low}} {line_zh}像素{after[1]}"),
        (
            "between",
            f"between pixel {line}s {{low}} and {{high}}",
            f"在第 {{low}} 至 {{high}} {line_zh}像素之间",
        ),
    )
}
_WORDS: _Texts = {
    "heading": ("Findings", "主要发现"),
    "objects": ("objects", "目标"),
    "other": ("the other {noun}", "其余{noun}"),
    "others": ("the others", "其余同类目标"),
    "other_objects": ("the other objects", "其余目标"),
    "predicted_objects": ("objects of the predicted classes", "模型可预测类别的目标"),
    "of_class": ("objects of the class {names}", " {names} 类目标"),
    "many_classes": ("objects of {count} classes", " {count} 个类别的目标"),
    "more_classes": ("and {count} more classes", "以及另外 {count} 个类别"),
    "described": ("{noun} {places}", "{places}的{noun}"),
    "between_places": (" ", "、"),
    "with": ("with {traits}", "{traits}"),
    "and": (" and ", "和"),
    "too": (" and ", "、"),
    "or": (" or ", " 或 "),
    "space": (" ", ""),
    "full_stop": (".", "。"),
    "elsewhere": (
        "; for {others} it is {beside_b} against {beside_a}.",
        "；{others}分别为 {beside_b} 和 {beside_a}。",
    ),
    "trait_from": ("{title} of {low}{unit} or more", "{title}不小于 {low}{unit} "),
    "trait_under": ("{title} under {high}{unit}", "{title}小于 {high}{unit} "),
    "trait_between": (
        "{title} from {low} to under {high}{unit}",
        "{title}在 {low} 至 {high}{unit} 之间",
    ),
    "trait_is": ("{title} of {value}{unit}", "{title}为 {value}{unit} "),
    "column_from": ("{name} ≥ {low}", "{name} ≥ {low} "),
    "column_under": ("{name} < {high}", "{name} < {high} "),
    "column_between": ("{low} ≤ {name} < {high}", "{low} ≤ {name} < {high} "),
    "column_is": ("{name} = {value}", "{name} 为 {value} "),
    "column_true": ("{name} = true", "{name} 为真"),
    "column_false": ("{name} = false", "{name} 为假"),
}
_NOTES: _Texts = {
    "allowing": (
        "allowing for how many subsets were tried and for likeness within each of the"
        " {scenes:,} scenes",
        "已考虑尝试过的子集数量，以及 {scenes:,} 个场景各自内部的相似性",
    ),
    "allowing.no_scenes": ("allowing for how many subsets were tried", "已考虑尝试过的子集数量"),
    "found": (
        "These subsets explain the most errors, {allowing}.",
        "以下子集解释了最多的错误（{allowing}）。",
    ),
    "found.paired": (
        "These are the subsets where b is worse than a, by the errors that it adds, {allowing}.",
        "以下是 b 比 a 差的子集，按新增错误数排序（{allowing}）。",
    ),
    "none": (
        "No subset has clearly more errors than the rest, {allowing}.",
        "没有哪个子集的错误明显多于其余目标（{allowing}）。",
    ),
    "none.paired": (
        "In no subset is b clearly worse than a, {allowing}.",
        "没有哪个子集上 b 明显比 a 差（{allowing}）。",
    ),
    "few_errors": (
        "There are too few objects or errors to tell where the model is weak.",
        "目标或错误太少，无法判断模型的弱点。",
    ),
    "few_errors.paired": (
        "b makes too few errors that a does not make to tell where it is worse.",
        "b 新增的错误太少，无法判断它在哪里更差。",
    ),
    "few_scenes": (
        "Weak subsets were not searched for, as they could not be told from chance ({reason}).",
        "未搜索薄弱子集，因为无法与偶然因素区分（{reason}）。",
    ),
    "more": (
        "Here are {shown} of the {total} that were found; findings={total} shows more.",
        "共发现 {total} 条，此处列出 {shown} 条；设置 findings={total} 可查看更多。",
    ),
    "no_scenes": (
        "The frames have no scenes, so each counts as one. If they are from drives, give their"
        " scenes, or chance may pass for a finding.",
        "帧没有场景信息，因此每帧视为一个场景。若它们来自连续行驶，请提供场景，否则偶然现象可能被当作发现。",
    ),
    "never_predicted": (
        "The model never predicts {classes}, so those objects are all missed, and were left out of"
        " the search.",
        "模型从未预测 {classes}，这些目标全部漏检，未纳入搜索。",
    ),
    "never_predicted.paired": (
        "b never predicts {classes}, so no subsets of those were searched.",
        "b 从未预测 {classes}，因此未在这些类别内部搜索子集。",
    ),
    "support": (
        "{view}: {counted} in {spread}. {errors:,} are {wrong}, {explained:,.0f} more"
        " than at the others' rate.",
        "{view}：{spread}中的 {counted}，其中 {errors:,} 个{wrong}，"
        "比按其余目标的比例多 {explained:,.0f} 个。",
    ),
    "support.paired": (
        "{view}: {counted} in {spread}. In b about {explained:,.0f} more are {wrong}"
        " than at a's rate, beyond any rise among the others.",
        "{view}：{spread}中的 {counted}；扣除其余目标上的上升后，"
        "b 比按 a 的比例约多 {explained:,.0f} 个{wrong}。",
    ),
    "counted": ("{count:,} objects", "{count:,} 个目标"),
    "counted.false": ("{count:,} detections", "{count:,} 个检测"),
    "spread": ("{count:,} scenes", "{count:,} 个场景"),
    "spread.one": ("one scene", "一个场景"),
    "spread.no_scenes": ("{count:,} frames", "{count:,} 帧"),
    "wrong.misses": ("missed", "漏检"),
    "wrong.false": ("false", "误检"),
    "wrong.3d": ("that far off", "误差超限"),
    "interval": ("The interval is {low} to {high}.", "区间为 {low} 至 {high}。"),
    "interval.paired": (
        "The change's interval is {low} to {high} points.",
        "变化的区间为 {low} 至 {high} 个百分点。",
    ),
    "long": ("Its condition is long, and is in summary.json.", "其条件较长，见 summary.json。"),
    "also_in": ("Other views that show it: {views}.", "同样见于：{views}。"),
}


def _messages(language: int) -> dict[str, str]:
    texts = {key: both[language] for key, both in (_PLACES | _WORDS | _NOTES).items()}
    texts |= {f"class.{name}": both[language] for name, both in _CLASSES.items()}
    texts |= {f"trait.{name}": both[language] for name, both in (_TRAITS | _EDGES).items()}
    for kind, (alone, paired) in _SENTENCES.items():
        texts[kind] = alone[language] + _AGAINST.get(kind, _AGAINST_OTHERS)[language]
        texts[f"{kind}.paired"] = paired[language] + _AGAINST_A[language]
    heading = {"heading.findings": texts.pop("heading")}
    return heading | {f"finding.{key}": text for key, text in texts.items()}


ENGLISH_MESSAGES, CHINESE_MESSAGES = _messages(0), _messages(1)
