import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from perfeval import InputError
from perfeval.comparison import stored_scores
from perfeval.comparison.comparing import compare
from perfeval.comparison.ranking import rank
from perfeval.comparison.ranking_order import standings
from perfeval.comparison.ranking_runs import Entrant
from perfeval.core.settings.scoring import BootstrapSettings
from perfeval.evaluation.benchmark import Figure, Score
from perfeval.evaluation.metric import HIGHER, LOWER, Unit, benchmark_metric
from perfeval.evaluation.resampling import Resamples
from perfeval.evaluation.support import SceneSupport
from perfeval.reporting.ranking_report import answer
from perfeval.store.benchmark_matches import write_benchmark_matches
from perfeval.store.folder import read_summary, write_json
from tests.comparison.test_compare import FRAMES, LABELS, NOISY, stored
from tests.support import BOX, CHECKOUT, perfeval, store, write_tables

BOOTSTRAP = BootstrapSettings(200)
SCENES = np.arange(12)
NEAR = LABELS["z"] < 40


def mean_of(values, resamples, direction=HIGHER):
    scenes, metric = np.arange(len(values)), benchmark_metric("m", "M", Unit.RATE, direction, "")
    draws = resamples.mean(scenes, np.asarray(values, float))
    return Figure(metric, draws, SceneSupport.of_rows(scenes))


def ordered(scenes=12, resamples=4000, direction=HIGHER, **values):
    shared = Resamples.of_scenes(scenes, resamples)
    figures = {name: mean_of(each[:scenes], shared, direction) for name, each in values.items()}
    return {each.name: each for each in standings(figures, scenes, BootstrapSettings(resamples))}


def test_a_verdict_is_students_paired_test_over_all_pairs():
    best, gap = SCENES + 9.0, 0.7 + (-1.0) ** SCENES
    assert 0.05 / 10 < stats.ttest_1samp(gap, 0).pvalue < 0.05
    assert ordered(best=best, close=best - gap)["close"].change.verdict == "worse"
    five = ordered(best=best, close=best - gap, c=best - 5, d=best - 6, e=best - 7)
    assert [each.change.verdict for each in five.values()] == ["leader", "unclear", *["worse"] * 3]
    change, expected = five["close"].change, stats.ttest_1samp(-gap, 0).confidence_interval(0.995)
    assert (change.low, change.high) == pytest.approx(expected, abs=0.03)


def test_ties_share_the_rank_and_the_resamples_and_lower_can_be_better():
    found = ordered(direction=LOWER, c=SCENES + 1, b=SCENES, a=SCENES)
    assert [(e.name, e.rank, e.share_best, e.change.verdict) for e in found.values()] == [
        ("a", 1, 0.5, "leader"),
        ("b", 1, 0.5, "same"),
        ("c", 3, 0, "worse"),
    ]


@pytest.mark.parametrize(
    ("scenes", "resamples", "why", "share"),
    [(3, 50, "too few scenes: 3", None), (7, 50, "under 10", 0), (12, 0, "is 0", None)],
)
def test_few_scenes_give_an_order_and_no_verdict(scenes, resamples, why, share):
    second = ordered(scenes, resamples, a=SCENES, b=SCENES + 1)["a"]
    assert (second.rank, second.share_best, second.change.verdict) == (2, share, None)
    assert why in second.change.no_verdict


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    # A third of the objects have a second box: tighter, unsure, and far off in 3D.
    twice = [LABELS.assign(x2=LABELS.x2 + 2), LABELS.assign(confidence=0.3, z=LABELS.z + 3)[::3]]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("runs"))
        stored("full", LABELS.assign(z=LABELS["z"] + np.where(NEAR, 0.2, 1.5)))
        stored("near", LABELS[NEAR].assign(z=LABELS["z"] + 0.4), "slices.left=x < 0")
        stored("noisy", NOISY)
        stored("flat", NOISY[["frame_name", "cls_name", "confidence", *BOX]])
        stored("twice", pd.concat(twice))
        stored("twice_sure", pd.concat(twice), "conf=0.5")
        stored("a_strict", NOISY, "iou=0.7")
    return folder


@pytest.fixture
def here(runs, in_an_empty_folder):
    shutil.copytree(runs, ".", dirs_exist_ok=True)


def ranked(*names, by=None):
    return rank([Entrant(name, Path(name), name) for name in names], by, BOOTSTRAP, 0)


def values(ranking):
    return {ranking.members[e.name].reference: e.value for e in ranking.overall.standings}


def agrees_with_compare(a, b, *keys):
    changes = {d.key: d.change for d in compare((Path(a), Path(b)), [], BOOTSTRAP, 0).deltas}
    for key in keys:
        ranking, change = ranked(a, b, by=key), changes[key]
        assert values(ranking) == {a: change.a, b: change.b}
        gap = ranking.overall.standings[1].change
        if next(iter(values(ranking))) == a:
            assert gap == change
        else:
            assert (gap.low, gap.high) == (change.high and -change.high, change.low and -change.low)
            assert gap.verdict == {"better": "worse"}.get(change.verdict, change.verdict)


def test_two_runs_agree_with_compare(here):
    keys = "3d/map", "3d/class/car/z_abs_mae_m", "roi0/slice/left/recall", "3d/range/0-20m/ap"
    agrees_with_compare("near", "noisy", *keys)
    agrees_with_compare("twice", "twice_sure", "roi0/z_abs_mae_m")


def test_missing_the_hard_objects_wins_no_3d_error(here):
    ranking = ranked("near", "full", "flat", by="3d/center_error_mae_m")
    assert list(values(ranking).items()) == [
        ("full", pytest.approx(0.2)),
        ("near", pytest.approx(0.4)),
    ]
    assert ranking.sheets["predictions.csv (full)"].unshared.value > 0.4
    assert f"on the {NEAR.sum()} objects that every run found" in ranking.notes[0]
    assert "no view or score 3d" in ranking.left_out["flat"]


def test_the_default_leaves_no_run_out_and_each_class_and_range_has_a_winner(here):
    assert ranked("full", "flat").overall.key == "roi0/map50_2d"
    ranking = ranked("near", "noisy", "full")
    assert "ranked by 3d/map" in ranking.notes[0]
    assert answer(ranking) == (
        "predictions.csv (full) leads in mAP (3d) with 1.000, clearly ahead of both other runs."
    )
    won = {each.key: (len(each.leaders), each.is_clear) for each in ranking.details}
    assert won["3d/class/car/ap"] == (1, True)
    assert won["3d/range/0-20m/ap"] == (2, False)


def test_the_largest_group_is_ranked_in_any_order(here):
    for names in (["a_strict", "full", "noisy"], ["noisy", "full", "a_strict"]):
        ranking = ranked(*names)
        assert list(values(ranking)) == ["full", "noisy"]
        assert "iou is 0.7 in this run and 0.5 in full" in ranking.left_out["a_strict"]


def test_damaged_and_repeated_runs_are_named_and_the_rest_is_ranked(here):
    Path("again").symlink_to("full")
    Path("near/3d/matches/labels.parquet").write_text("cut")
    write_json(Path("twice/summary.json"), {"format_version": 2})
    Path("twice_sure/inputs/frames.parquet").unlink()
    ranking = ranked("full", "again", "noisy", "near", "twice", "twice_sure", "data")
    assert list(values(ranking)) == ["again", "noisy"]
    expected = {
        "full": "the same run as again",
        "near": "not Parquet",
        "twice": "damaged",
        "twice_sure": "frames.parquet",
        "data": "no summary.json",
    }
    assert {run: why for run, why in expected.items() if why in ranking.left_out[run]} == expected


@pytest.mark.parametrize(
    ("other", "by", "message"),
    [
        ("noisy", "3d/class/Car/ap", "nearest that they have are 3d/class/car/ap,"),
        ("noisy", "map", "are 3d/map,"),
        ("noisy", "3d/z_bias_m", "neither better nor worse"),
        ("flat", "3d/map", "only full is left. Left out:\n  flat: it has no value"),
        ("a_strict", None, "needs two runs(.|\n)*iou is"),
    ],
)
def test_refusals(here, other, by, message):
    with pytest.raises(InputError, match=message):
        ranked("full", other, by=by)


class Laps:
    """As much of a benchmark as a stored run needs."""

    name = "laps"

    def reduce(self, tables, resamples):
        figures = {(cls, "s"): mean_of(s, resamples, LOWER) for cls, s in tables["laps"].items()}
        return [Score("laps", "Laps", figures, [])]


def test_a_benchmarks_figure_with_its_caveats(here, monkeypatch):
    monkeypatch.setattr(stored_scores, "all_benchmarks", lambda: [Laps()])
    for name, car, caveats in (("full", 2, []), ("noisy", 1, ["half the split"])):
        laps = pd.DataFrame({"car": SCENES + car, "bus": SCENES - car})
        write_benchmark_matches(Path(name), {"laps": {"laps": laps}})
        about = {"benchmarks": {"laps": {"caveats": caveats}}}
        write_json(Path(name, "summary.json"), read_summary(Path(name)) | about)
    ranking = ranked("full", "noisy", "near", by="laps/car/s")
    assert list(values(ranking).items()) == [("noisy", 6.5), ("full", 7.5)]
    assert ranking.caveats == [
        "In predictions.csv (noisy), laps is not the leaderboard's score: half the split."
    ]
    won = {contest.key: contest.standings[0].name for contest in ranking.details}
    assert won["laps/bus/s"] == won["3d/class/car/ap"] == "predictions.csv (full)"
    assert list(ranking.left_out) == ["near"]


def test_runs_of_format_1():
    with tarfile.open(CHECKOUT / "tests/released/format_1/outputs.tar.xz") as files:
        kept = "with_3d", "tracked", "compared/"
        files.extractall(".", [f for f in files if f.name.startswith(kept)], filter="data")
    agrees_with_compare("with_3d", "with_3d_b", "fused/map50_2d")
    agrees_with_compare("tracked", "tracked_b", "idf1")
    ranking = ranked("tracked", "with_3d", "compared", "tracked_b")
    assert (ranking.overall.key, set(values(ranking))) == ("hota", {"tracked", "tracked_b"})
    assert "only one is from `track`" in ranking.left_out["with_3d"]
    assert "scores nothing" in ranking.left_out["compared"]
    assert "earlier release" in ranking.notes[1]


def test_the_command_ranks_an_experiment_with_more_folders(here, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "candidates")
    words = *write_tables(LABELS, LABELS, FRAMES), "taxonomy=nuscenes10", "roi=whole"
    quick = "visuals.enabled=false", "bootstrap.resamples=0", "match=none"
    exact = perfeval("analyze", *words, *quick, "run_name=<b>_1", "out=exact")["run_id"]
    perfeval("analyze", *words, "predictions=absent.csv", status=2)
    words = "experiment_name=candidates", "--runs", "[n*,./exact,absent]", "out=out"
    summary = perfeval("rank", *words, "bootstrap.resamples=100")

    rows = pd.read_csv("out/ranking.csv")
    assert list(rows)[:8] == [
        "rank",
        "run",
        "model",
        "value",
        "low",
        "high",
        "share_best",
        "verdict",
    ]
    assert rows[["rank", "value", "share_best", "run_id"]].iloc[0].tolist() == [1, 1, 1, exact]
    assert list(rows["verdict"]) == ["leader", "worse", "worse"]
    assert [row["run"] for row in summary["ranking"]] == list(rows["run"])
    reasons = [row["reason"] for row in summary["left_out"]]
    assert len(reasons) == 3
    texts = [capsys.readouterr().out, Path("out/report.html").read_text(), " ".join(reasons)]
    for why in ("the same run as ./exact", "status is FAILED", "does not exist"):
        assert all(why in text for text in texts)
    assert summary["answer"] in Path("out/summary.md").read_text().replace("\\", "")
    assert r"100\% & leader \\" in Path("out/ranking.tex").read_text()
    metrics = store().get_run(summary["run_id"]).data.metrics
    assert (metrics["leader/value"], metrics["ranked_runs"]) == (1, 3)
