"""The package that docs/own-format.md prints, installed by pip beside broken formats."""

import logging
import re
import sys
from pathlib import Path

import pytest

from perfeval import InputError, analyze
from perfeval.formats.plugins import _warn_once, plugins
from tests.formats.json_sets import load
from tests.formats.reading import read
from tests.support import CHECKOUT, QUICK, flat, in_new_process, overall, write_tables

XML = """<annotation><size><width>640</width><height>480</height></size>
<object><name>car</name><bndbox><xmin>{}</xmin><ymin>20</ymin><xmax>90</xmax><ymax>80</ymax></bndbox>
</object><object><name>car</name></object></annotation>"""
MORE_FORMATS = """
unimportable = "perfeval_voc.unimportable"
table = "perfeval_voc.results"
standing = "perfeval_voc.standing"
"""
STANDING = """import pandas as pd
BOX_ORIGIN = "bottom"
def recognises(path):
    return path.name == "standing"
def read(path):
    rows = pd.DataFrame([dict(frame_name="f0", cls_name="car", confidence=1, x=0, y=1.5, z=20)])
    return rows.assign(length=4, width=2, height=1.5, yaw=0)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    project, site = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("site")
    page = (CHECKOUT / "docs/own-format.md").read_text()
    files = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL))
    files["pyproject.toml"] = re.sub(r'(?<=_formats"\])', MORE_FORMATS, files["pyproject.toml"])
    files["perfeval_voc/unimportable.py"] = "import a_library_that_is_absent"
    files["perfeval_voc/standing.py"] = STANDING
    (project / "perfeval_voc").mkdir()
    for name, text in files.items():
        (project / name).write_text(text)
    offline = "--no-index", "--no-build-isolation", "--no-deps", "--disable-pip-version-check"
    in_new_process("-m", "pip", "install", *offline, "--target", site, project)
    return site


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(logging.getLogger("perfeval"), "propagate", True)
    plugins.cache_clear()
    _warn_once.cache_clear()
    yield
    plugins.cache_clear()
    for name in [name for name in sys.modules if name.startswith("perfeval_voc")]:
        del sys.modules[name]


def write_voc(left=10):
    Path("voc/Annotations").mkdir(parents=True, exist_ok=True)
    for name in ("0001", "0002"):
        Path(f"voc/Annotations/{name}.xml").write_text(XML.format(left))
    Path("comp4_det_test_car.txt").write_text("0001 0.9 10 20 90 80\n0009 0.9 10 20 90 80\n")


def test_its_labels_and_predictions_are_scored_and_counted(installed):
    write_voc()
    result = analyze("data=voc", "root=voc", "predictions=comp4_det_test_car.txt", *QUICK)
    figures, account = overall(result), result.summary["account"]
    assert (figures["precision_2d_at_conf"], figures["recall_2d_at_conf"]) == (1, 0.5)
    assert account["predictions"]["rows"] == {"read": 2, "scored": 1, "ignored": 0, "left_out": 1}
    assert "Left out an object of 0002.xml: it has no box." in account["warnings"]
    assert result.summary["data"]["family"] == load("root=voc").family == "voc"


def test_its_many_warnings_are_counted_and_what_it_cannot_read_is_refused(installed):
    write_voc()
    for number in range(3, 9):
        Path(f"voc/Annotations/{number}.xml").write_text(XML.format(10))
    assert load("root=voc").account.warnings == [
        "Left out an object of 0001.xml: it has no box. (7 more like this.)"
    ]
    with pytest.raises(InputError, match=r"data\.labels=a\.xml is not read by the format voc"):
        load("data=voc", "root=voc", "data.labels=a.xml")
    with pytest.raises(InputError, match="found no frames"):
        load("data=voc", "root=voc/Annotations")


def test_its_boxes_have_the_origin_that_it_declares(installed):
    Path("standing").touch()
    _, predictions = read(*write_tables([flat()], [flat()]), "predictions=standing")
    assert predictions.rows["y"].tolist() == [0.75]


def test_its_failures_name_it(installed):
    write_voc(left=95)
    with pytest.raises(InputError, match=r"format voc of the package perfeval-voc .* inverted"):
        load("data=voc", "root=voc")
    write_voc(left="ten")
    with pytest.raises(InputError, match=r"ValueError in .*labels\.py:\d+: .*'ten'.*perfeval-voc"):
        load("data=voc", "root=voc")
    with pytest.raises(InputError, match=r"a_library_that_is_absent.*the format unimportable"):
        load("data=unimportable", "root=voc")
    with pytest.raises(InputError, match="must return two DataFrames"):
        load("data=standing", "root=voc")


def test_broken_ones_leave_other_formats_working(installed, caplog):
    _, root, predictions = write_tables([flat()], [flat()])
    dataset, found = read("data=table", root, predictions)
    assert (len(dataset.objects), len(found.rows), load(root).family) == (1, 1, "table")
    assert "Passed over the format unimportable of the package perfeval-voc" in caplog.text
    assert "the format table of the package perfeval-voc, because that name is taken" in caplog.text


def test_help_neither_lists_nor_imports_them(site):
    code = (
        "import sys; from perfeval.cli import main; main(['--help'])\n"
        "assert not {'importlib.metadata', 'perfeval_voc', 'pandas'} & set(sys.modules)\n"
        "from perfeval.formats.registry import label_formats\n"
        "assert 'voc' in label_formats() and not {'perfeval_voc', 'pandas'} & set(sys.modules)"
    )
    done = in_new_process("-c", f"import sys; sys.path.append({str(site)!r})\n{code}")
    assert done.stdout.startswith("usage:")
