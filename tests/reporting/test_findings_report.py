"""Findings as the commands give them, checked against the stored table of objects."""

import io
import re
import shlex
from contextlib import chdir, redirect_stdout

import duckdb
import pandas as pd
import pytest

from perfeval.reporting.page import markdown_text
from tests.evaluation.weak_models import (
    DARK,
    FRAMES,
    LABELS,
    OF_FRAME,
    PAINT,
    WORDS,
    drawn,
    model,
)
from tests.reporting.page_parts import text_of
from tests.support import perfeval

WEAK = {"missed": drawn(LABELS[PAINT] == DARK, 1), "too_far": drawn(LABELS["亮度"] > 6e-5, 2)}
GHOSTS = {"a": drawn(OF_FRAME["tags"].str.contains("wet"), 3, 0.4)}
GHOSTS["b"] = GHOSTS["a"] | drawn(OF_FRAME["night"], 4, 0.8, 0)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By name: the folder, its summary and what the terminal showed."""
    folder, runs = tmp_path_factory.mktemp("findings"), {}
    tables = "data=table", "root=data", "data.labels=labels.parquet", "data.frames=frames.parquet"
    commands = {name: ("analyze", *tables, f"predictions={name}.parquet", *WORDS) for name in "ab"}
    commands["compared"] = "compare", "a=a", "b=b", "pictures=1", "bootstrap.resamples=50"
    with chdir(folder):
        (folder / "data").mkdir()
        LABELS.to_parquet("data/labels.parquet")
        FRAMES.to_parquet("data/frames.parquet")
        for name, ghosts in GHOSTS.items():
            model(false=ghosts, **WEAK).to_parquet(f"{name}.parquet")
        for name, words in commands.items():
            with redirect_stdout(io.StringIO()) as terminal:
                summary = perfeval(*words, f"out={name}")
            runs[name] = folder / name, summary, terminal.getvalue()
    return runs


def counted(folder, finding, where):
    """The objects that meet the condition, and the finding's metric over them."""
    objects = duckdb.read_parquet(str(folder / finding["view"] / "objects.parquet"))
    error = finding["error_where"].removeprefix(f"{finding['where']} AND ")
    rows = objects.filter(f"({finding['counted_where']}) AND {where}")
    count, errors = len(rows), len(rows.filter(error))
    is_of_hits = finding["metric"].startswith(("recall", "precision"))
    return count, (count - errors if is_of_hits else errors) / count


def test_each_kind_of_error_is_found_once_whatever_the_views(runs):
    found = runs["a"][1]["findings"]
    assert sorted((each["metric"].split("_")[0], each["where"]) for each in found) == [
        ("precision", "list_contains(string_split(tags, ';'), 'it''s wet')"),
        ("recall", '"my_""paint"";_" = \'<b>d\'\'ark</b> `{red}` *\''),
        ("vertical", '"亮度" >= 0.00006'),
    ]
    assert all({each["view"], *each["also_in"]} == {"3d", "roi0"} for each in found)
    explained = [each["explained"] for each in found]
    assert explained == sorted(explained, reverse=True)


@pytest.mark.parametrize("name", "ab")
def test_duckdb_gives_each_findings_figures_from_the_stored_objects(runs, name):
    folder, summary, _ = runs[name]
    assert len(summary["findings"]) >= 3
    for finding in summary["findings"]:
        inside, outside = f"({finding['where']})", f"({finding['where']}) IS NOT TRUE"
        assert counted(folder, finding, inside) == (finding["objects"], finding["value"])
        assert counted(folder, finding, outside)[1] == finding["rest"]
        assert (
            counted(folder, finding, f"{finding['among']} AND {outside}")[1] == finding["baseline"]
        )


def test_compare_finds_the_lost_precision_and_no_weakness_that_both_have(runs):
    (finding,) = runs["compared"][1]["findings"]
    assert (finding["metric"].split("_")[0], finding["where"]) == ("precision", "night")
    a, b = (counted(runs[name][0], finding, "night") for name in "ab")
    assert (finding["a"], finding["b"], finding["objects"]) == (a[1], b[1], b[0])
    assert finding["value"] == b[1] - a[1]
    a, b = (counted(runs[name][0], finding, "NOT night")[1] for name in "ab")
    assert finding["rest"] == b - a


@pytest.mark.parametrize("name", ["a", "compared"])
def test_page_markdown_and_terminal_have_each_sentence_as_text(runs, name):
    folder, summary, terminal = runs[name]
    markdown = (folder / "summary.md").read_text()
    for finding in summary["findings"]:
        assert finding["text"] in terminal
        assert " ".join(finding["text"].split()) in " ".join(text_of(folder).split())
        assert markdown_text(finding["text"]) in markdown
        assert finding["where"] in markdown
    assert "<b>d" not in (folder / "report.html").read_text()


@pytest.mark.parametrize("name", ["a", "compared"])
def test_no_note_begins_with_a_views_key_and_no_warning_has_a_conditions(runs, name):
    text = text_of(runs[name][0])
    assert not re.findall(r"(?:^|\. )(?:3d|roi0)(?::| spans| ·)|day_clear", text, re.MULTILINE)


def test_a_map_without_new_classes_is_not_shown_in_parts(runs):
    assert "mAP50 from" not in text_of(runs["compared"][0])


def test_the_chinese_summary_has_them_in_chinese(runs):
    folder, summary, _ = runs["a"]
    section = (folder / "summary_zh.md").read_text().split("## 主要发现")[1].split("\n## ")[0]
    for finding in summary["findings"]:
        assert f"{100 * finding['value']:.0f} %" in section
        assert finding["where"] in section
    assert all(word in section for word in ("检出率", "精确率", "深度误差", "24 个场景"))
    assert "against" not in section


def test_a_cards_command_lists_exactly_its_errors(runs):
    folder, summary, _ = runs["a"]
    finding = next(each for each in summary["findings"] if "paint" in each["where"])
    lines = text_of(folder).splitlines()
    line = next(line for line in lines if "perfeval find" in line and "paint" in line)
    command = line[line.index("perfeval find") :].removesuffix("Copy")
    perfeval(*shlex.split(command)[1:], "pictures=0", "out=hard")
    assert len(pd.read_csv("hard/objects.csv")) == finding["errors"]
