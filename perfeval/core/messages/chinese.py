"""Simplified Chinese."""

_ONCE = "{view}：每个目标在所有相机中只计一次。检出条件："

MESSAGES = {
    "title": "评估摘要：{model}（{data}）",
    "scope": "共评估 {scenes:,} 个场景中的 {frames:,} 帧，类别体系为 {taxonomy}，"
    "置信度阈值为 {conf}，IoU 阈值为 {iou}。括号内是按场景重采样得到的 {level:.0%} 置信区间；"
    "场景不足的指标不给出区间。",
    "generated": "以下结果来自程序生成的场景，不代表在真实数据上的表现。",
    "check": "- {question}（`{name}`）：{status}",
    "checks.footer": "各项的具体数字见 report.html。",
    "interval": "{low} 至 {high}",
    "interval.few_scenes": "场景太少：{scenes} 个",
    "interval.uneven_scenes": "场景大小悬殊：仅相当于 {effective_scenes:g} 个",
    "with_unit": "{title}（{unit}）",
    "yes": "是",
    "no": "否",
    "unknown": "未知",
    "comma": "、",
    "column.metric": "指标",
    "column.cls_name": "类别",
    "column.roi": "视图",
    "column.frame_name": "帧",
    "column.bucket": "分组",
    "column.kind": "类型",
    "column.slice": "切片",
    "column.indicative": "样本偏少",
    "column.track_id": "轨迹",
    "column.ttc_s": "碰撞时间（s）",
    "column.gap_m": "间距（m）",
    "column.closing_speed_mps": "接近速度（m/s）",
    "column.frames": "帧数",
    "column.critical": "关键",
    "column.confidence": "置信度",
    "column.error_kind": "错误类型",
    "heading.path": "自车路径上的错误",
    "heading.checks": "自检结果",
    "heading.headline": "主要指标",
    "heading.groups": "按类别组统计",
    "heading.classes": "按类别统计",
    "heading.range": "按距离统计",
    "heading.lateral": "按横向偏移统计",
    "heading.errors": "3D 误差",
    "heading.edges": "直接回归与底边推算的对比",
    "heading.benchmarks": "公开榜单指标",
    "heading.slices": "自定义切片",
    "heading.weakest": "表现最弱的切片",
    "heading.pictures": "最差案例",
    "plot.error_by_position": "误差随距离和横向偏移的变化",
    "plot.birds_eye_errors": "漏检与误差的鸟瞰热力图",
    "plot.direct_vs_edge": "两种偏航角的误差对比",
    "large_vehicles": "同时露出两个面的大型车辆",
    "all_classes": "全部",
    "lateral_bin": "{low:g} 至 {high:g} m",
    "and_then": "；",
    "benchmark.absent": "没有 {name} 指标，因为它需要：{missing}。",
    "benchmark.caveats": "{title}。与榜单口径不同：{reasons}。",
    "caveat.other_data": "数据不是 {benchmark} 数据集",
    "caveat.part_of_split": "只用了 {split} 的 {total:,} 帧中的 {frames:,} 帧",
    "caveat.part_of_samples": "只用了 {split} 的 {total:,} 个样本中的 {samples:,} 个",
    "caveat.other_split": "这 {frames:,} 帧不是常用的划分（{splits}）",
    "caveat.cameras": "只统计 {cameras} 视野内的框",
    "caveat.no_labels": "没有 {classes} 的标注",
    "caveat.no_predictions": "没有 {classes} 的预测",
    "caveat.few_labels": "{classes} 的标注少于 {least} 个，AP 因此受限",
    "caveat.columns": "{side} 缺少 {columns}",
    "caveat.window": "模型只看到每幅图像的一个窗口",
    "caveat.cut_off": "低于 {conf:g} 的分数已被截去",
    "caveat.too_many_boxes": "每个样本只统计置信度最高的 {most} 个框",
    "caveat.tracked_per_camera": "每个相机是单独跟踪的",
    "no_3d.model": "该模型只输出 2D 框，因此没有 3D 指标。",
    "no_3d.labels": "标注中只有 2D 框，因此没有 3D 指标。",
    "no_3d.matches": "在当前置信度阈值下没有检出任何 3D 目标，因此没有 3D 指标。",
    "absent.model": "该模型不输出 3D 框，因此没有 {view} 视图。",
    "absent.labels": "标注中没有 3D 框，因此没有 {view} 视图。",
    "absent.whole_image": "输出 3D 框的 ROI 都未覆盖整幅图像，因此没有 {view} 视图。",
    "match.center": _ONCE + "检测框中心与目标中心的地面距离不超过 {distance_m:g} m。",
    "match.center_by_range": _ONCE + "检测框中心与目标中心的地面距离不超过 {distance_m:g} m "
    "与目标距离的 {percent:g}% 中的较大者。",
    "match.iou_bev": _ONCE + "两者地面投影的 IoU 不低于 {iou:g}。",
    "match.iou_3d": _ONCE + "两者体积的 IoU 不低于 {iou:g}。",
    "path.screen": "这是对已录制行程的几何筛查，不是安全性证明。与自车此后 {length_m:g} m 行驶路线"
    "相距不超过 {half_width_m:g} m 的目标视为在路径上；其中碰撞时间小于 {ttc_s:g} s，或与相机的间距"
    "小于 {near_m:g} m 的为关键目标。连续多帧的同一漏检或误检计为一个事件，按其最危险的时刻列出。",
    "path.null": "无法计算 {keys}。缺少：{missing}。",
    "path.lacks.boxes": "标注的 3D 框",
    "path.lacks.identities": "标注的 track_id",
    "path.lacks.times": "带 time_s 的连续帧场景",
    "path.lacks.front": "已知朝前的相机（可用 path.camera 指定）",
    "path.lacks.model_boxes": "模型输出的 3D 框",
    "path.lacks.tracks": "持续一帧以上的 track_id",
    "path.straight": "这些帧没有连续的位姿，因此路径取相机正前方的直线。在弯道上，这并非自车实际"
    "驶过的路线。",
    "path.partly_straight": "{total:,} 帧中有 {frames:,} 帧没有连续的位姿，"
    "其路径取相机正前方的直线。",
    "path.no_front": "{total:,} 帧中有 {frames:,} 帧无法确定前视相机，因此没有路径。请提供位姿；"
    "自车静止时还需指定 path.camera。",
    "path.untimed": "{total:,} 帧中有 {frames:,} 帧缺少 time_s，或在 path.max_gap_s 内没有其他帧。"
    "其中的目标没有接近速度；没有时间的场景不计入每分钟误检事件数。",
    "path.unknown_labels": "{view}：{count:,} 个标注缺少 3D 框、路径或接近速度，无法判断是否关键，"
    "未计入。",
    "path.unknown_detections": "{view}：{count:,} 个误检缺少 3D 框或路径，无法判断是否在路径上，"
    "未计入。",
    "path.renamed": "数据自带 {name} 列，因此在条件和目标表中，路径的同名列改称 {shown}。",
    "path.events": "{view} 中的事件。{misses}。{phantoms}。",
    "path.misses": "关键目标漏检：{count:,} 个",
    "path.near_misses": "关键目标漏检（仅按间距判断）：{count:,} 个",
    "path.misses_unknown": "关键目标漏检：未知",
    "path.phantoms": "路径上的误检：{count:,} 个",
    "path.phantoms_unknown": "路径上的误检：未知",
    "path.shown": "下面列出 {total:,} 个中的 {shown:,} 个：先是碰撞时间最短的，再是没有碰撞时间的"
    "事件中最近的。全部事件见 {view}/critical_events.csv。",
    "ground.bounded": "误差只统计已检出的目标，请结合召回率来看。",
    "ground.merged": "{labels_merged:,} 个标注框和 {detections_merged:,} 个检测框"
    "已与其他相机中的同一目标合并。",
    "ground.without_3d": "{labels_without_3d:,} 个标注和 {detections_without_3d:,} 个检测结果"
    "没有 3D 框，未计入该视图。",
    "ground.unused_poses": "{frames_with_unused_poses:,} 帧的位姿未被使用：所在场景中有帧缺少位姿，"
    "或世界坐标系的 z 轴不朝上。这些帧改用各相机自身的地面。",
    "ground.lone_frames": "{lone_frames:,} 帧没有同一时刻的其他相机帧，被多个相机看到的目标会重复"
    "计数。如需合并，请提供位姿，以及 sample_token 或相差不超过 merge_time_s 的时间。",
    "ground.no_scenes": "这些帧来自多个相机但没有场景信息，因此未做合并，被两个相机看到的目标会重复"
    "计数。请为帧表添加 scene 列。",
    "ground.nearly_merged": "{labels_nearly_merged:,} 个标注与其他相机的同类标注相距不超过 "
    "merge_distance_m，但被计为不同目标。若为同一目标，请使用相同的 track_id，"
    "或调大 merge_label_distance_m。",
    "ground.far_from_the_car": "{frames_far_from_their_car:,} 帧的 ego_x、ego_y 远离相机位姿，"
    "因此 range_m 改从相机算起。请提供自车在世界坐标系中的位置。",
    "slices.empty": "没有标注目标满足 slices.{name}：{condition}",
}

_METRICS = {
    "map50_shared": "mAP50（共有类别）",
    "map_shared": "mAP（共有类别）",
    "ap50_common": "AP50（各切片共有类别）",
    "ap_common": "AP（各切片共有类别）",
    "gt_total": "标注目标数",
    **dict.fromkeys(["recall", "recall_at_conf", "recall_2d_at_conf"], "召回率"),
    **dict.fromkeys(["precision", "precision_at_conf", "precision_2d_at_conf"], "精确率"),
    "recall_agnostic": "召回率（不分类别）",
    "precision_agnostic": "精确率（不分类别）",
    "critical_total": "关键目标数",
    "critical_recall": "关键目标召回率",
    "phantoms_in_path_per_minute": "路径上每分钟误检事件数",
    "recall_gap": "召回率差距",
    **dict.fromkeys(["recommended_confidence", "recommended_confidence_2d"], "推荐置信度阈值"),
    "yaw_mae_deg": "偏航角误差",
    "yaw_p90_deg": "偏航角误差 P90",
    "heading_flip_rate": "朝向反转率",
    "z_abs_mae_m": "深度误差",
    "z_rel_median": "相对深度误差",
    "x_abs_mae_m": "横向误差",
    "velocity_mae_mps": "速度误差",
    "yaw_compare_count": "参与对比的目标数",
    "direct_regression_yaw_mae_deg": "直接回归的偏航角误差",
    "edge_based_yaw_mae_deg": "底边推算的偏航角误差",
    "yaw_compare_edge_better_rate": "底边推算更准的比例",
    "length_compare_count": "参与长度对比的目标数",
    "direct_regression_length_mae_m": "直接回归的长度误差",
    "side_edge_length_mae_m": "侧边推算的长度误差",
}
_CONDITIONS = {
    "day": "白天",
    "night": "夜间",
    "clear": "无雨",
    "rain": "雨天",
    "day_clear": "白天无雨",
    "day_rain": "白天有雨",
    "night_clear": "夜间无雨",
    "night_rain": "夜间有雨",
}
_STATUSES = {"pass": "通过", "warn": "警告", "fail": "未通过", "not_applicable": "不适用"}
_CHECKS = {
    "class_space": "模型能否输出全部标注类别",
    "all_input": "是否有输入被意外排除",
    "box_sanity": "框的坐标是否合理",
    "scene_leakage": "评估场景是否未参与训练",
    "coverage": "每一帧是否都有图像和预测",
    "sample_size": "各类别和切片的样本是否充足",
    "conventions": "坐标、单位和编号的约定是否一致",
    "generated_data": "是否误用了生成数据",
}
WORDS = {
    f"{kind}.{key}": word
    for kind, words in (
        ("metric", _METRICS),
        ("condition", _CONDITIONS),
        ("event", {"miss": "漏检", "phantom": "误检"}),
        ("status", _STATUSES),
        ("check", _CHECKS),
    )
    for key, word in words.items()
}
