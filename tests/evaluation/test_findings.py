"""What the search finds, what it must not, and how it says so."""

import re
from contextlib import chdir
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

from perfeval.core.messages import CHINESE, ENGLISH
from perfeval.evaluation.findings.classes import PredictedClasses
from perfeval.evaluation.findings.questions import Population
from perfeval.evaluation.findings.sentences import percent, sentence
from perfeval.evaluation.findings.terms import USERS, Quantity, Term, column, of_classes
from perfeval.evaluation.objects import RESULTS, objects_table
from perfeval.formats.taxonomies import load_taxonomy
from tests.evaluation.weak_models import (
    FRAMES,
    IS_BUS,
    IS_CAR,
    LABELS,
    NOWHERE,
    OF_FRAME,
    SCENES,
    drawn,
    findings_of,
    model,
    views,
    with_misses,
)

FAR, RIGHT = LABELS["z"] >= 30, LABELS["x"] >= 0
SCENE = pd.factorize(OF_FRAME["scene"])[0]


@pytest.fixture(scope="module")
def perfect(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("perfect")):
        return views(model(), "match=none")[0]


@pytest.fixture(scope="module")
def bins(perfect):
    return Population([perfect]).bins


def wheres(findings):
    return [finding.where for finding in findings.found]


def test_three_planted_terms_are_the_only_finding(perfect):
    missed = drawn(IS_CAR & FAR & RIGHT, 1)
    (finding,) = findings_of([with_misses(perfect, missed)]).found
    assert finding.where == "cls_name = 'car' AND x >= 0 AND z >= 30"
    counts = ~LABELS["ignored_region"]
    inside, others = (counts & IS_CAR & (side == (FAR & RIGHT)) for side in (True, False))
    assert finding.text == (
        f"Finds {100 * (~missed[inside]).mean():.0f} % of cars on the right at a depth of 30 m or"
        f" more, against {100 * (~missed[others]).mean():.0f} % of the other cars."
    )
    assert finding.low < finding.value < finding.high < finding.rest
    expected = missed[inside].sum() - inside.sum() * missed[others].mean()
    assert finding.explained == pytest.approx(expected)


def test_two_weaknesses_are_ranked_by_their_errors_and_a_cut_list_says_so(perfect):
    run = [with_misses(perfect, drawn(OF_FRAME["night"] | (LABELS["z"] >= 50), 2))]
    assert wheres(findings_of(run)) == ["night", "z >= 50"]
    first = findings_of(run, findings=1)
    assert wheres(first) == ["night"]
    assert "1 of the 2" in first.note_in(ENGLISH)
    assert findings_of(run, findings=0).summary == {"findings": [], "findings_note": ""}


def test_errors_that_are_only_alike_within_scenes_are_seldom_a_finding(perfect):
    """Taken for independent objects, those by night would differ in most of these runs."""
    alarms = 0
    for seed in range(10):
        rates = np.random.default_rng(seed).beta(0.5, 2, SCENES)[SCENE]
        alarms += bool(findings_of([with_misses(perfect, drawn(True, seed + 99, rates))]).found)
    assert alarms <= 1


def test_one_bad_night_is_no_finding(perfect):
    findings = findings_of([with_misses(perfect, drawn(SCENE == 0, 3, rate=1))])
    assert not findings.found
    assert findings.note_in(ENGLISH).startswith("No subset has clearly more errors")


def test_ids_and_results_are_never_terms(perfect):
    missed, dataset = drawn(NOWHERE, 4, elsewhere=0.3), perfect.inputs.dataset

    def found_with(name):
        told = replace(dataset, objects=dataset.objects.assign(**{name: missed * 1.0}))
        view = replace(perfect, inputs=replace(perfect.inputs, dataset=told))
        return wheres(findings_of([with_misses(view, missed)]))

    assert found_with("dirt") == ["dirt >= 1"]
    assert found_with("object_id") == found_with("annotation_token") == []
    assert not RESULTS & {*Population([perfect]).objects}


def test_duckdb_counts_every_possible_term_as_the_search_does(perfect, bins):
    objects = Population([perfect]).objects
    objects_table(perfect).to_parquet("objects.parquet")
    terms = [bins.term(number) for number in range(len(bins.quantity))]
    names = {term.quantity.name for term in terms}
    assert {"亮度", "glare", "is_parked", "doors", "order", "frame_outcome", "it's wet"} <= names
    assert not {"Z", "labelled_on", "scene", "frame_name", "sample_index", "gt_index"} & names
    counts = ", ".join(f"count(*) FILTER ({term.sql})" for term in terms)
    query = f"SELECT {counts} FROM 'objects.parquet' WHERE outcome <> 'ignored'"
    wanted = duckdb.sql(query).fetchall()[0]
    rows = np.arange(len(objects), dtype=np.int32)
    histograms = bins.histograms(rows, np.zeros(len(rows), np.int8), 1)
    counted = zip(terms, bins.counts(histograms)[0], wanted, strict=True)
    for term, binned, count in counted:
        assert binned == term.holds(objects).sum() == count, term.sql


@pytest.mark.parametrize("language", [ENGLISH, CHINESE])
def test_every_possible_term_has_words_of_its_own(bins, language):
    terms = [bins.term(number) for number in range(len(bins.quantity))]
    terms = [term for term in terms if term.quantity.key != "class_group"]  # told by their classes
    texts = [sentence("misses", (term,), (), ((0.5,), (0.9,)), None, language) for term in terms]
    assert len(set(texts)) == len(terms)
    assert not [text for text in texts if re.search(r"finding\.|\{(?!red)|None|  ", text)]


def test_classes_that_are_never_predicted_are_a_note_and_no_finding():
    missed = IS_BUS | drawn(FAR & RIGHT, 5)
    findings = findings_of(views(model(missed), "match=none"))
    assert wheres(findings) == ["cls_name IN ('car', 'pedestrian') AND x >= 0 AND z >= 30"]
    assert "The model never predicts bus" in findings.note_in(ENGLISH)
    (finding,) = findings.found
    others = ~LABELS["ignored_region"] & ~IS_BUS & ~(FAR & RIGHT)
    assert finding.rest == finding.baseline == pytest.approx((~missed[others]).mean())
    assert finding.counted_where.endswith(" AND cls_name IN ('car', 'pedestrian')")


@pytest.mark.parametrize(("predicted", "relation"), [(6, "IN"), (34, "NOT IN")])
def test_of_many_classes_a_condition_names_the_fewer_and_a_sentence_none(predicted, relation):
    names = [f"kind {number:02d}" for number in range(40)]
    classes = PredictedClasses(names[:predicted], names[predicted:])
    assert (classes.term.relation, len(classes.term.value)) == (relation, 6)
    terms = classes.term, BEYOND
    text = sentence("misses", terms, terms[:1], ((0.5,), (0.9,)), None, ENGLISH)
    assert text.startswith("Finds 50 % of objects of the predicted classes beyond 30 m,")


def test_a_blank_in_a_users_column_can_be_the_weakness(perfect):
    (finding,) = findings_of([with_misses(perfect, drawn(LABELS["glare"].isna(), 14))]).found
    assert finding.where == "glare IS NULL"
    assert " of objects with no value for glare, " in finding.text


def test_that_false_detections_lack_the_labels_columns_is_no_finding():
    run = views(model(false=drawn(NOWHERE, 15, elsewhere=0.3)), "match=none")
    assert wheres(findings_of(run)) == []


def test_no_sentence_lists_the_ten_classes_of_a_group():
    classes = load_taxonomy("nuscenes23").classes
    many = [name for name, traits in classes.items() if traits.group == "complete_3d"]
    of_row = np.where(IS_CAR, "vehicle.car", np.resize(many, len(LABELS)))
    missed = drawn(~IS_CAR, 13)
    found = model().assign(cls_name=of_row)[~missed]
    run = views(found, "match=none", "taxonomy=nuscenes23", labels=LABELS.assign(cls_name=of_row))
    findings = findings_of(run)
    assert findings.found
    assert all(" IN " not in where for where in wheres(findings))


def test_flipped_headings_are_told_once_for_all_views_and_kinds_of_error():
    (finding,) = findings_of(
        views(model(turned=drawn(LABELS["doors"].eq(2).fillna(False), 6)))
    ).found
    assert finding.where == "doors < 4"
    assert {finding.view, *finding.also_in} == {"3d", "roi0"}


def test_without_scenes_the_frames_stand_in_and_the_note_says_so():
    run = views(model(drawn(FAR, 7)), "match=none", frames=FRAMES.drop(columns="scene"))
    findings = findings_of(run)
    assert wheres(findings) == ["z >= 30"]
    assert "The frames have no scenes" in findings.note_in(ENGLISH)
    assert "120 scenes" not in findings.note_in(ENGLISH)


@pytest.mark.parametrize(
    ("frames", "note"),
    [(FRAMES[:20], "Weak subsets were not searched for"), (FRAMES[:40:5], "too few objects")],
)
def test_tiny_data_is_not_even_tabled(frames, note, monkeypatch):
    labels, found = (
        rows[rows["frame_name"].isin(frames["frame_name"])] for rows in (LABELS, model(FAR))
    )
    run = views(found, "match=none", labels=labels, frames=frames)
    monkeypatch.delattr(Population, "objects")
    assert note in findings_of(run).note_in(ENGLISH)


def test_between_runs_only_where_b_is_worse(perfect):
    common = drawn(OF_FRAME["night"], 8)
    a, b = ([with_misses(perfect, missed)] for missed in (common, common | drawn(FAR, 9, 0.6, 0)))
    finding = findings_of(a, b).found[0]
    assert "z >= 30" in finding.where
    assert finding.value == pytest.approx(finding.inside[1] - finding.inside[0])
    assert finding.low < finding.value < finding.high < 0
    assert wheres(findings_of(b, a)) == wheres(findings_of(a, a)) == []


def test_where_b_gains_less_it_is_not_worse(perfect):
    a, b = drawn(True, 10, 0.6), drawn(FAR, 10, 0.55)
    assert not findings_of(*([with_misses(perfect, missed)] for missed in (a, b))).found


def test_b_that_is_worse_everywhere_is_one_finding(perfect):
    a, b = ([with_misses(perfect, drawn(True, 11, rate))] for rate in (0.1, 0.3))
    (finding,) = findings_of(a, b).found
    assert (finding.where, finding.rest) == ("true", None)
    assert re.fullmatch(r"b finds \d+ % of objects, against \d+ % for a\.", finding.text)


def test_a_class_that_b_lost_is_one_finding_and_hides_no_other(perfect):
    b = views(model(IS_BUS | drawn(FAR & IS_CAR, 12, elsewhere=0)), "match=none")
    findings = findings_of([perfect], b)
    assert wheres(findings) == ["cls_name = 'car' AND z >= 30", "cls_name = 'bus'"]
    assert findings.found[1].text.startswith("b finds 0 % of buses, against 100 % for a")


CARS, BOTH = of_classes(["Car"]), of_classes(["Car", "Cyclist"])
BEYOND, ON_RIGHT = Term(column("range_m"), ">=", 30.0), Term(column("x"), ">=", 0.0)
NARROW = Term(Quantity("x2 - x1", "width_px", "x2", 1, None), "<", 25.0)
SENTENCES = [
    (
        ("misses", (CARS, BEYOND, ON_RIGHT), (CARS,), ((0.41,), (0.92,)), None),
        "Finds 41 % of cars beyond 30 m on the right, against 92 % of the other cars.",
        "30 m 以外、位于右侧的轿车，检出率为 41 %，其余轿车为 92 %。",
    ),
    (
        ("misses", (CARS,), (BOTH,), ((0.41,), (0.92,)), None),
        "Finds 41 % of cars, against 92 % of the other objects of the predicted classes.",
        "轿车，检出率为 41 %，其余模型可预测类别的目标为 92 %。",
    ),
    (
        (
            "false",
            (BOTH, NARROW, Term(column("lit", USERS), "=", False)),
            (BOTH,),
            ((0.5,), (0.8,)),
            None,
        ),
        "50 % of its detections of cars and cyclists with a box width under 25 px and lit = false"
        " are right, against 80 % for the others.",
        "框宽小于 25 px、lit 为假的轿车和骑行者，精确率为 50 %，其余同类目标为 80 %。",
    ),
    (
        ("vertical", (of_classes(["Sled"]),), (), ((0.7,), (0.3,)), 0.5),
        "Depth is off by more than 0.5 m for 70 % of found objects of the class Sled, against 30 %"
        " for the other objects.",
        "Sled 类目标在检出后，深度误差超过 0.5 m 的占 70 %，其余目标为 30 %。",
    ),
    (
        ("yaw", (BEYOND,), (), ((0.1, 0.4), (0.05, 0.06)), 5),
        "Where both find them, b's yaw is off by 5° or more for 40 % of objects beyond 30 m,"
        " against 10 % for a; for the other objects it is 6 % against 5 %.",
        "30 m 以外的目标在两者均检出时，b 偏航角误差不小于 5° 的占 40 %，而 a 为 10 %；"
        "其余目标分别为 6 % 和 5 %。",
    ),
]


@pytest.mark.parametrize(("said", "english", "chinese"), SENTENCES, ids=range(len(SENTENCES)))
def test_sentences(said, english, chinese):
    assert (sentence(*said, ENGLISH), sentence(*said, CHINESE)) == (english, chinese)


def test_only_none_and_all_read_as_0_and_100_percent():
    shares = [0, 0.0001, 0.004, 0.5, 0.996, 0.9999, 1]
    wanted = ["0 %", "<0.1 %", "0.4 %", "50 %", "99.6 %", ">99.9 %", "100 %"]
    assert list(map(percent, shares)) == wanted
