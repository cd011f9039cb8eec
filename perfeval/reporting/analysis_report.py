"""The output folder of an analysis, and its report."""

from pathlib import Path

from perfeval.evaluation.analysis import ViewAnalysis
from perfeval.evaluation.inputs import Inputs
from perfeval.evaluation.portrait import make_portrait
from perfeval.io.forking import beside, can_fork
from perfeval.io.images import opencv_on_one_thread
from perfeval.pipeline.analysis import Analysis
from perfeval.pipeline.exports import write_exports
from perfeval.pipeline.inputs import Prepared
from perfeval.reporting import first_screen
from perfeval.reporting.analysis_sections import Details
from perfeval.reporting.at_a_glance import glance
from perfeval.reporting.case_pictures import write_visuals
from perfeval.reporting.findings_report import analysis_cards, cards_note
from perfeval.reporting.operating_report import operating_section
from perfeval.reporting.page import Block, Page
from perfeval.reporting.page_html import render
from perfeval.reporting.path_report import write_path_visuals
from perfeval.reporting.photos import Photos
from perfeval.reporting.summaries import Files, write_summaries
from perfeval.reporting.table_files import write_tables
from perfeval.reporting.timelines import over_time_section
from perfeval.reporting.view_plots import write_plots
from perfeval.store.folder import write_summary

Sections = dict[str, list[Block]]


def write_analysis(
    analysis: Analysis, out: Path, command: str, run_id: str | None, more: Sections | None = None
) -> None:
    """Numbers first: they are what must survive a full disk."""
    inputs, views = analysis.inputs, analysis.views
    write_summary(out, command, run_id, analysis.summary)
    for name in views:
        (out / name).mkdir(exist_ok=True)
    with opencv_on_one_thread(), beside(lambda: write_tables(analysis, out)) as written:
        html = render(_page(analysis, out, run_id, more or {}))
        written()
    (out / "report.html").write_bytes(html)
    write_exports(analysis.benchmarks.entry, inputs.config, out, tracks=False)


def _draw_views(analysis: Analysis, out: Path) -> dict[str, Files]:
    config, photos = analysis.inputs.config, Photos(analysis.inputs.dataset.frames)

    def drawn(views: list[ViewAnalysis]) -> dict[str, Files]:
        return {
            view.name: Files(
                write_plots(view, out / view.name),
                write_visuals(view, config, out / view.name / "visuals", photos),
                write_path_visuals(view, config, out / view.name / "visuals", photos),
            )
            for view in views
        }

    first, *others = analysis.views.values()
    if not can_fork():  # a second thread would only contend for the GIL
        return drawn([first, *others])
    with beside(lambda: drawn(others)) as drawn_beside:
        return drawn([first]) | drawn_beside()


def _page(analysis: Analysis, out: Path, run_id: str | None, more: Sections) -> Page:
    """Writes the summaries too, and all that they and the page show."""
    inputs, views = analysis.inputs, list(analysis.views.values())
    files, visuals = _draw_views(analysis, out), inputs.config.visuals
    write_summaries(analysis, files, out)
    for name in files:
        write_summaries(analysis, {name: files[name]}, out / name)
    over_time = over_time_section(views, out, visuals.worst if visuals.enabled else 0)
    details = Details(analysis, files, operating_section(views, out), over_time, run_id or str(out))
    sections = details.sections() | more
    if inputs.config.portrait:
        sections["Data portrait"] = _portrait_section(inputs, out)
    return Page(
        inputs.title,
        facts(inputs, run_id),
        sections,
        analysis.checks,
        first_screen.plain_banner(analysis),
        answer=first_screen.answer(analysis),
        tiles=first_screen.tiles(analysis),
        tiles_note=first_screen.tiles_note(analysis),
        warnings=[*first_screen.warnings(analysis), *details.warnings()],
        cards=analysis_cards(analysis, out, run_id),
        cards_note=cards_note(analysis.findings),
        glance=glance(analysis, details.pictures),
        gists=details.gists(),
        unfolded=(),
    )


def _portrait_section(inputs: Prepared, out: Path) -> list[Block]:
    """Nothing else of an analysis needs Matplotlib, which takes long to import."""
    from perfeval.reporting.plotting import default_style
    from perfeval.reporting.portrait_report import write_portrait

    with default_style():
        return write_portrait(make_portrait(inputs.dataset, inputs.taxonomy, inputs.config), out)


def data_fact(inputs: Inputs) -> str:
    dataset = inputs.dataset
    return f"{dataset.name} (generated)" if dataset.generated else dataset.name


def facts(inputs: Inputs, run_id: str | None) -> dict[str, object]:
    frames, config = inputs.dataset.frames, inputs.config
    confs = (f"{config.operating_conf(name):g}" for name in config.roi)
    trainings = [card.training.run_id for card in inputs.predictions.origin.cards if card.training]
    return {
        "Data": data_fact(inputs),
        "Frames": f"{len(frames):,}",
        "Scenes": f"{frames['scene'].nunique():,}" if inputs.dataset.has_scenes else "not given",
        "Taxonomy": inputs.taxonomy.name,
        "Confidence": "by class" if inputs.thresholds else " / ".join(dict.fromkeys(confs)),
        "IoU for 2D boxes": config.iou,
        "Run": run_id,
        "Trained in run": ", ".join(training for training in trainings if training != run_id),
    }
