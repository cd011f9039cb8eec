"""summary.md and summary_zh.md: one layout, in two languages."""

from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from perfeval.evaluation.analysis import RoiAnalysis
from perfeval.evaluation.glossary import EDGE_KEYS, TERMS
from perfeval.pipeline.analysis import Analysis
from perfeval.reporting import analysis_tables as tables
from perfeval.reporting.page import Cell, Picture, Table, markdown_table, markdown_text

# Each text in English, then in Simplified Chinese.
TEXTS = {
    "title": ("{model} on {data}", "评估摘要：{model}（{data}）"),
    "scope": (
        "{frames:,} frames of {scenes:,} scenes, taxonomy {taxonomy}, confidence {conf}, IoU"
        " {iou}. Brackets hold {level:.0%} intervals over scenes.",
        "共评估 {scenes:,} 个场景中的 {frames:,} 帧，类别体系为 {taxonomy}，"
        "置信度阈值为 {conf}，IoU 阈值为 {iou}。"
        "括号内是按场景重采样得到的 {level:.0%} 置信区间。",
    ),
    "generated": (
        "These figures are from generated scenes.",
        "以下结果来自程序生成的场景，不代表在真实数据上的表现。",
    ),
    "checks": ("Checks", "自检结果"),
    "headline": ("Headline", "主要指标"),
    "groups": ("By class group", "按类别组统计"),
    "classes": ("By class", "按类别统计"),
    "range": ("By range", "按距离统计"),
    "lateral": ("By lateral offset", "按横向偏移统计"),
    "edges": ("Direct against edge", "直接回归与底边推算的对比"),
    "official": ("nuScenes scores", "nuScenes 官方指标"),
    "weakest": ("Weakest slices", "表现最弱的切片"),
    "pictures": ("Worst cases", "最差案例"),
    "error_by_position": ("Error against range and lateral offset", "误差随距离和横向偏移的变化"),
    "birds_eye_errors": ("Misses and errors from above", "漏检与误差的鸟瞰热力图"),
    "direct_vs_edge": ("Direct and edge yaw errors", "两种偏航角的误差对比"),
    "no_3d_model": (
        "There are no 3D figures, because the model gives only 2D boxes.",
        "该模型只输出 2D 框，因此没有 3D 指标。",
    ),
    "no_3d_labels": (
        "There are no 3D figures, because the labels are only 2D boxes.",
        "标注中只有 2D 框，因此没有 3D 指标。",
    ),
    "no_3d_matches": (
        "There are no 3D figures, because no 3D object was found at this confidence.",
        "在当前置信度阈值下没有检出任何 3D 目标，因此没有 3D 指标。",
    ),
}
CHINESE = {term.title: term.title_zh for term in TERMS.values()} | {
    "Metric": "指标",
    "Class": "类别",
    "Bucket": "分组",
    "Kind": "类型",
    "Slice": "切片",
    "Region": "范围",
    "Indicative": "样本偏少",
    "yes": "是",
    "day": "白天",
    "night": "夜间",
    "clear": "无雨",
    "rain": "雨天",
    "pass": "通过",
    "warn": "警告",
    "fail": "未通过",
    "not_applicable": "不适用",
    "full circle (official)": "360° 全向（官方口径）",
    "class_space": "模型能否输出全部标注类别",
    "box_sanity": "框的坐标是否合理",
    "scene_leakage": "评估场景是否未参与训练",
    "coverage": "每一帧是否都有图像和预测",
    "sample_size": "各类别和切片的样本是否充足",
    "generated_data": "是否误用了生成数据",
}
PICTURES_PER_ROI = 5


@dataclass(frozen=True)
class Files:
    """What was drawn for one ROI."""

    plots: dict[str, Path]
    pictures: list[tuple[int, Picture]]


def write_summaries(analysis: Analysis, files: dict[str, Files], folder: Path) -> None:
    """Of the ROIs in `files`."""
    for name, chinese in (("summary.md", False), ("summary_zh.md", True)):
        parts = _Writer(folder, chinese).parts(analysis, files)
        (folder / name).write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class _Writer:
    folder: Path
    chinese: bool

    def parts(self, analysis: Analysis, files: dict[str, Files]) -> list[str]:
        inputs, rois = analysis.inputs, [analysis.rois[name] for name in files]
        frames, config = inputs.dataset.frames, inputs.config
        scope = self.say("scope").format(
            frames=len(frames),
            scenes=frames["scene"].nunique(),
            taxonomy=markdown_text(inputs.taxonomy.name),
            conf=" / ".join(dict.fromkeys(f"{roi.outcomes.conf:g}" for roi in rois)),
            iou=config.iou,
            level=config.bootstrap.level,
        )
        title = self.say("title").format(
            model=inputs.predictions.origin.name, data=inputs.dataset.name
        )
        pictures = [
            self.image(picture.path, picture.caption)
            for own in files.values()
            for _, picture in sorted(own.pictures, key=lambda ranked: ranked[0])[:PICTURES_PER_ROI]
        ]
        return [
            f"# {markdown_text(title)}",
            scope,
            self.say("generated") * inputs.dataset.generated,
            self.section("checks", self.checks(analysis)),
            self.section("headline", tables.headline(rois)),
            self.section("classes", *map(tables.classes, rois)),
            self.section("weakest", *map(tables.weakest, rois)),
            self.section(
                "range",
                tables.breakdown(rois, "distance_bin"),
                *self.plots(files, "birds_eye_errors"),
            ),
            *self.solid_parts(rois, files),
            self.section("official", tables.official(analysis.official))
            if analysis.official
            else "",
            self.section("pictures", *pictures),
        ]

    def solid_parts(self, rois: list[RoiAnalysis], files: dict[str, Files]) -> list[str]:
        if reason := tables.why_no_3d(rois):
            return [self.say(f"no_3d_{reason}")]
        edges = tables.side_by_side(rois, EDGE_KEYS), tables.large_vehicles(rois)
        return [
            self.section("groups", tables.breakdown(rois, "class_group")),
            self.section(
                "lateral",
                *map(tables.by_lateral_offset, rois),
                *self.plots(files, "error_by_position"),
            ),
            self.section("edges", *edges, *self.plots(files, "direct_vs_edge"))
            * tables.has_edges(rois),
        ]

    def say(self, key: str) -> str:
        return TEXTS[key][self.chinese]

    def checks(self, analysis: Analysis) -> str:
        if self.chinese:
            lines = (
                f"- {CHINESE[own.name]}（`{own.name}`）：{CHINESE[own.status]}"
                for own in analysis.checks
            )
            return "\n".join(lines) + "\n\n各项的具体数字见 report.html。"
        return "\n".join(
            f"- `{own.name}`: {own.status}. {markdown_text(own.detail)}" for own in analysis.checks
        )

    def section(self, key: str, *blocks: str | Table) -> str:
        texts = [block if isinstance(block, str) else self.table(block) for block in blocks]
        return "\n\n".join([f"## {self.say(key)}", *filter(None, texts)]) if any(texts) else ""

    def table(self, table: Table) -> str:
        if not table.rows:
            return ""
        header, *rows = ([self.cell(cell) for cell in row] for row in (table.header, *table.rows))
        title = "同时露出两个面的大型车辆" if self.chinese and " " in table.title else table.title
        return f"{markdown_text(title)}\n\n" * bool(title) + markdown_table(Table(header, rows))

    def cell(self, cell: Cell) -> Cell:
        if not self.chinese:
            return cell
        text = cell.text.replace("that view, ", "上述视野内 ").replace("view of ", "相机视野：")
        return replace(cell, text=CHINESE.get(text, text), note=cell.note.replace(" to ", " 至 "))

    def plots(self, files: dict[str, Files], name: str) -> list[str]:
        return [
            self.image(own.plots[name], self.say(name))
            for own in files.values()
            if name in own.plots
        ]

    def image(self, path: Path, text: str) -> str:
        return f"![{markdown_text(text)}]({quote(path.relative_to(self.folder).as_posix())})"
