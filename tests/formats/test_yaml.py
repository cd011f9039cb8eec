from pathlib import Path

import pytest

from perfeval import InputError
from perfeval.comparison.gate import read_rules
from perfeval.formats.taxonomies import load_taxonomy
from perfeval.io.textfiles import read_yaml


def saved(text):
    Path("file.yaml").write_text(text)
    return Path("file.yaml")


def test_flags_anchors_and_empty_values_mean_what_they_do_in_yaml():
    classes = load_taxonomy(
        saved(
            "name: ~\nclasses:\n  van: &vehicle {group: face_3d, moving: yes, height_m: 2e0}\n"
            "  tram: {<<: *vehicle, moving: off, large: True}\n  kite:\nmapping:\n  # none yet\n"
        )
    ).classes
    assert (classes["van"].moving, classes["van"].height_m) == (True, 2)
    tram = classes["tram"]
    assert (tram.group, tram.moving, tram.large) == ("face_3d", False, True)
    assert classes["kite"].group == "2d_only"


@pytest.mark.parametrize("name", ["no", "1", "007", "null", "1.10", "2024-02-30", "12:30"])
def test_a_name_stays_text_wherever_it_stands(name):
    assert read_yaml(saved(f"- {name}"), list[str]) == [name]
    assert read_yaml(saved(f"{name}: {name}"), dict[str, str]) == {name: name}
    assert read_yaml(saved(f"3: {name}"), list[str] | dict[int, str]) == {3: name}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules: [{metric: a, min: 1}]\nrules: [{metric: b, min: 1}]", "line 2, rules: line 1 has"),
        ("rules:\n- metric: a\n  min: 1\n  metric: b", r"line 4, rules\[0\]\.metric: line 2 has"),
        ("rules:\n- metric: a\n  min: 1\n  max:", r"line 4, rules\[0\]\.max: it has no value"),
        ("rules:\n- {metric: a, min: 1}\n- {metric: b, min: low}", r"line 3, rules\[1\]\.min"),
        ("rules:\n- {metric: a, least: 1}", r"line 2, rules\[0\]: .*unknown field `least`"),
        ("rules: &all [*all]", "an anchor holds itself"),
        ("", "missing required field `rules`"),
    ],
)
def test_a_gate_loses_no_rule_and_a_fault_is_placed(text, message):
    with pytest.raises(InputError, match=message):
        read_rules(saved(text))


def test_a_name_that_is_mapped_to_nothing_is_placed():
    with pytest.raises(InputError, match=r"line 3, mapping\.van: it has no value"):
        load_taxonomy(saved("classes: [car]\nmapping:\n  van:"))
