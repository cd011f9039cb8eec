"""A metric, a protocol, a benchmark and a config key, added as docs/architecture.md says."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from string import Formatter

import pytest

from perfeval.core.messages import CHINESE, ENGLISH
from perfeval.core.settings.scoring import ScoringSettings
from perfeval.evaluation import benchmarks, metrics, protocols, registry
from perfeval.evaluation.metric import Level
from perfeval.evaluation.spaces import Space
from perfeval.store import settings
from perfeval.store.folder import read_summary
from tests.support import CHECKOUT, QUICK, perfeval, random_drive, store, write_tables


@pytest.fixture
def documented_files(tmp_path, monkeypatch):
    """Each lies in a folder that counts as its package's, so that the checkout stays untouched."""
    page = (CHECKOUT / "docs/architecture.md").read_text()
    files = re.findall(
        r"```python\n# perfeval/evaluation/(\w+)/(\w+)\.py\n(.*?)```", page, re.DOTALL
    )
    for package, (folder, name, code) in zip((metrics, protocols, benchmarks), files, strict=True):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / f"{name}.py").write_text(code)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path / folder)])
    caches = (
        registry.all_metrics,
        registry.metrics_at,
        registry.find_metric,
        registry.all_benchmarks,
    )
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()
    for folder, name, _ in files:
        sys.modules.pop(f"perfeval.evaluation.{folder}.{name}", None)


@pytest.mark.usefixtures("documented_files")
def test_a_new_metric_and_protocol_reach_the_report_mlflow_compare_and_the_gate():
    frames, labels, _ = random_drive(0, scenes=10)
    labels["length"] = [3.0, 6.0] * (len(labels) // 2)
    labels["x"] = labels.index % 6 * 8.0  # so that no box is near another's label
    runs = {}
    for name, error_m in (("a", 0.0), ("b", 1.75)):
        words = write_tables(labels, labels.assign(z=labels["z"] + error_m), frames, f"data_{name}")
        runs[name] = perfeval("analyze", *words, *QUICK, f"out={name}")

    logged = store().get_run(runs["b"]["run_id"]).data.metrics
    assert (logged["inside/recall_at_conf"], logged["3d/recall_at_conf"]) == (0.5, 1)
    assert logged["roi0/z_p90_m"] == logged["roi0/class/car/z_p90_m"] == pytest.approx(1.75)
    report = Path("b/report.html").read_text()
    assert ">inside</span></th>" in report
    assert "Depth error p90 (m)<small>Nine in ten depth errors are smaller." in report

    Path("gate.yaml").write_text(
        "rules: [{metric: inside/map, max_drop: 0.1}, {metric: roi0/z_p90_m, max: 1},"
        " {metric: inside/z_p90_m, where: cls_name = 'car', max: 2}]"
    )
    summary = perfeval("compare", "a=a", "b=b", "gate=gate.yaml", "pictures=0", "out=c", status=3)
    assert [rule["passed"] for rule in summary["gate"]["rules"]] == [False, False, True]
    for key in ("inside/map", "roi0/z_p90_m"):
        assert summary["deltas"][key]["verdict"] == "worse"
    assert "Depth error p90 (m)" in Path("c/summary.md").read_text()


@pytest.mark.usefixtures("documented_files")
def test_a_new_benchmark_reaches_the_report_mlflow_sweeps_compare_and_the_gate(capsys):
    frames, labels, _ = random_drive(0, scenes=10, frames_per_scene=2, objects=2)
    for name, found in (("a", labels), ("b", labels.drop(labels.index[:32:4]))):
        found.assign(confidence=0.9).to_csv(f"{name}.csv", index=False)
    data = *write_tables(labels, labels, frames)[:2], *QUICK, "match=none"
    words = "predictions=a.csv,b.csv", "benchmarks=[counting]", "out=sweep"
    sweep = perfeval("analyze", "-m", *data, *words)
    assert [job["counting/exact"] for job in sweep["jobs"]] == [100, 60]
    assert "Exact counts (%)" in Path("sweep/report.html").read_text()
    assert "60.00 (" in capsys.readouterr().out

    summary = read_summary(Path("sweep/job1"))
    assert summary["counting"] == {"exact": 60}
    bounds = summary["benchmarks"]["counting"]["intervals"]["exact"]
    assert 30 < bounds["low"] < 60 < bounds["high"] < 90
    logged = store().get_run(summary["run_id"]).data.metrics
    assert (logged["counting/exact"], logged["counting/interval/exact/low"]) == (60, bounds["low"])
    assert "Exact (%)" in Path("sweep/job1/report.html").read_text()
    assert "| 60.00 (" in Path("sweep/job1/benchmarks.md").read_text()
    latex = Path("sweep/job1/benchmarks.tex").read_text().splitlines()
    assert latex[5:8] == [r"Exact (\%) \\", r"\midrule", r"60.00 \\"]

    Path("gate.yaml").write_text("rules: [{metric: counting/exact, max_drop: 10}]")
    words = "a=sweep/job0", "b=sweep/job1", "gate=gate.yaml", "pictures=0", "out=c"
    change = perfeval("compare", *words, status=3)["deltas"]["counting/exact"]
    assert (change["delta"], change["verdict"], change["exploratory"]) == (-40, "worse", False)


def test_a_new_config_key_leaves_stored_runs_readable(monkeypatch):
    @dataclass(frozen=True)
    class Later(ScoringSettings):
        lane_width_m: float = 3.5

    frames, labels, found = random_drive(0)
    perfeval("analyze", *write_tables(labels, found, frames), *QUICK, "iou=0.6", "out=a")
    monkeypatch.setattr(settings, "ScoringSettings", Later)
    for folder, version, iou in (
        (Path("a"), 2, 0.6),
        (CHECKOUT / "tests/released/bare_format_1", 1, 0.5),
    ):
        stored = settings.as_settings(settings.read_keys(folder, version), folder)
        assert (stored.lane_width_m, stored.iou) == (3.5, iou)


def test_both_languages_say_the_same_things():
    assert CHINESE.messages.keys() == ENGLISH.messages.keys()
    for key in ENGLISH.messages.keys() - {"check"}:
        english, chinese = (
            {name for _, name, *_ in Formatter().parse(language.messages[key]) if name}
            for language in (ENGLISH, CHINESE)
        )
        assert english == chinese, key
    for space in (Space.IMAGE, Space.GROUND):
        for metric in (metric for level in Level for metric in registry.shown_at(space, level)):
            is_acronym = re.fullmatch(r"m?AP[\d-]*", metric.title)
            assert is_acronym or f"metric.{metric.key}" in CHINESE.words, metric.key
