"""The shared page, in Chromium, inside the frame that MLflow's viewer makes."""

import re
import shlex
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from perfeval.evaluation.metric import Level
from perfeval.evaluation.registry import metrics_at
from perfeval.evaluation.spaces import Space
from perfeval.reporting.page import Card, Cell, Clip, Code, Page, Picture, Table
from tests.support import perfeval

VIEWER = """([html, sandbox]) => new Promise((loaded) => {
  const frame = document.createElement("iframe");
  frame.setAttribute("sandbox", sandbox);
  frame.style = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0";
  frame.src = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  frame.onload = () => loaded();
  document.body.append(frame);
})"""
EVERY_FILTER = """(gallery) => {
  const selects = [...gallery.querySelectorAll("select")], seen = [];
  const visit = ([select, ...others]) => {
    if (!select) {
      gallery.dispatchEvent(new Event("change"));
      const shown = [...gallery.querySelectorAll("figure:not([hidden]) figcaption")];
      return seen.push({
        chosen: Object.fromEntries(selects.map(({ name, value }) => [name, value])),
        tally: gallery.querySelector("output").value,
        captions: shown.map((caption) => caption.textContent),
        rest: [...gallery.querySelectorAll(".rest p, .rest pre")].map((part) => part.textContent),
      });
    }
    for (const { value } of select.options) {
      select.value = value;
      visit(others);
    }
  };
  visit(selects);
  return seen;
}"""
RANGES_M = {"0-20m": (-np.inf, 20), "20-40m": (20, 40), ">=40m": (40, np.inf)}
KEYS = {metric.key for space in Space for metric in metrics_at(space, Level.OVERALL)}
PHONE_PX, A4_TEXT_PX = 390, 703
BUCKETS = ["<20m", "20-40m", "40-100m", ">=100m"]


@cache
def mlflow_sandbox():
    scripts = Path(find_spec("mlflow").origin).parent.glob("server/js/build/static/js/*.js")
    pattern = re.compile(rb'"mlflow-html-iframe"[^}]*sandbox:"([^"]*)"')
    return next(found for path in scripts if (found := pattern.search(path.read_bytes())))[
        1
    ].decode()


class Viewer:
    def __init__(self, browser, report):
        self.page, self.surprises = browser.new_page(viewport={"width": 1280, "height": 800}), []
        self.page.set_default_timeout(120_000)
        for event in ("request", "pageerror", "dialog"):
            self.page.on(event, self._note)
        self.page.evaluate(VIEWER, [report.read_text(encoding="utf-8"), mlflow_sandbox()])
        self.frame = self.page.frames[1]

    def _note(self, what):
        if not getattr(what, "url", "").startswith(("blob:", "data:")):
            self.surprises.append(what)

    def press(self, selector, key):
        self.frame.locator(selector).first.focus()
        self.page.keyboard.press(key)

    def of_all(self, selector, expression):
        return self.frame.eval_on_selector_all(selector, f"all => all.map(it => {expression})")

    def unfold(self, is_open=True):
        self.of_all("details", f"it.open = {str(is_open).lower()}")

    def resize(self, width_px):
        self.page.set_viewport_size({"width": width_px, "height": 800})
        self.frame.wait_for_function(f"innerWidth === {width_px}")

    @property
    def width_px(self):
        return self.frame.evaluate("document.documentElement.scrollWidth")


@pytest.fixture(scope="module")
def loaded(browser, hostile_run):
    return Viewer(browser, hostile_run / "report.html")


@pytest.fixture
def report(loaded):
    loaded.page.emulate_media(media="screen", color_scheme="light")
    loaded.resize(1280)
    loaded.unfold(False)
    loaded.frame.evaluate("scrollTo(0, 0)")
    yield loaded
    assert loaded.surprises == []


@pytest.fixture(scope="module")
def parts(browser, tmp_path_factory):
    """A page with what an analysis of so little data lacks."""
    folder = tmp_path_factory.mktemp("parts")
    paths = [folder / f"{colour}.jpg" for colour in ("red", "green", "blue")]
    for path in paths:
        Image.new("RGB", (720, 340), path.stem).save(path)
    cards = [Card("Finds few", "", Picture(path, path.stem), Code("perfeval")) for path in paths]
    table = Table([Cell("Range")], [[Cell(BUCKETS[place])] for place in (2, 3, 0, 1)])
    sections = {"Clip": [table, Clip(paths, 40)], "Nothing": [Table([Cell("a")], []), [], ""]}
    Page("Parts", {}, sections, cards=cards).write(folder / "report.html")
    return Viewer(browser, folder / "report.html")


@pytest.fixture(scope="module")
def filters(loaded):
    return loaded.frame.locator(".gallery:has([name=error])").evaluate(EVERY_FILTER)


def total_in(tally):
    return 0 if tally.startswith("No ") else int(re.match(r"Showing \d+ of (\d+)", tally)[1])


def test_the_frame_is_sandboxed_and_needs_nothing_from_outside(report):
    assert report.frame.evaluate("origin") == "null"
    assert all(report.of_all("img", "it.complete && it.naturalWidth > 0"))
    assert report.frame.evaluate("[...document.fonts].map(font => font.status)") == ["loaded"]


def test_the_answer_is_on_the_first_screen_and_detail_is_folded(hostile_run, report):
    assert not re.search(r'<details class="fold" open', (hostile_run / "report.html").read_text())
    bottoms_px = report.of_all(
        ".answer, .tile, .warnings, .chart", "it.getBoundingClientRect().bottom"
    )
    assert len(bottoms_px) >= 10
    assert max(bottoms_px) < 800


def test_every_filters_total_is_that_of_the_csv(hostile_run, filters):
    @cache
    def cases(name):
        rows = pd.read_csv(hostile_run / name)
        column = "range_m" if name.startswith("3d/") else "z" if "z" in rows else "gt_z_m"
        kinds = rows["error_kind"] if "error_kind" in rows else [None] * len(rows)
        names = rows["cls_name"].str.removeprefix("'")  # which keeps a spreadsheet from computing
        return list(zip(names, rows[column], kinds, strict=True))

    files = set()
    for seen in filters:
        chosen, name = seen["chosen"], seen["rest"][0].split()[0]
        low_m, high_m = RANGES_M.get(chosen["range"], (-np.inf, np.inf))
        count = sum(
            chosen["class"] in ("", cls_name)
            and chosen["kind"] in ("", kind)
            and low_m <= distance_m < high_m
            for cls_name, distance_m, kind in cases(name)
        )
        assert total_in(seen["tally"]) == count, chosen
        if count:
            assert seen["tally"].startswith(f"Showing {len(seen['captions'])} of")
        assert len(seen["captions"]) <= count
        for caption in seen["captions"]:
            assert caption.startswith(chosen["class"])
            assert f" ({chosen['view']}) · " in caption
        files.add(hostile_run / name)
    assert files == set(hostile_run.glob("*/bad_cases_*.csv")) - set(hostile_run.glob("*/*height*"))
    assert any("None of them has a picture" in seen["tally"] for seen in filters)


def test_every_filters_command_finds_as_many(hostile_run, filters):
    database, commands = duckdb.connect(config={"threads": 1}), []
    for path in hostile_run.glob("*/objects.parquet"):
        database.execute(f'CREATE TABLE "{path.parent.name}" AS FROM read_parquet(?)', [str(path)])
    for seen in filters:
        if total := total_in(seen["tally"]):
            words = shlex.split(seen["rest"][1])[1:]
            given = dict(word.split("=", 1) for word in words[1:])
            query = f'SELECT count(*) FROM "{given["view"]}" WHERE {given["where"]}'
            assert database.execute(query).fetchone() == (total,), words
            commands += [(words, total)] if "'" in seen["chosen"]["class"] else []
    words, total = commands[0]
    perfeval(*words, "pictures=0", "out=found")
    assert len(pd.read_csv("found/objects.csv")) == total


def test_the_frames_total_is_that_of_the_csvs(hostile_run, report):
    gallery = report.frame.locator(".gallery", has_text="The frames with the most errors")
    seen = gallery.evaluate(EVERY_FILTER)
    assert len(seen) == 3
    for each in seen:
        paths = (hostile_run / each["chosen"]["view"]).glob("bad_cases_*false_*.csv")
        assert total_in(each["tally"]) == pd.concat(map(pd.read_csv, paths))["frame_name"].nunique()


def test_no_title_is_a_raw_key_and_no_section_is_empty(report):
    titles = report.of_all("h2, h3, h4, th, .tile dt, .checks b", "it.textContent")
    assert len(titles) > 300
    assert {title for title in titles if "_" in title and "$" not in title} == set()
    prose = " ".join(report.of_all("main p, small, .terms", "it.textContent"))
    assert set(re.findall(r"(?<![/\w])\w+_\w+", prose)) & KEYS == set()
    assert all(report.of_all(".fold", "!!it.querySelector('td, img, li')"))


def test_the_keyboard_unfolds_and_sorts(report):
    section = "section:has(> details > summary > h2:text-is('Classes'))"
    report.press(f"{section} summary", "Enter")
    for descending in (False, True):
        report.press(f"{section} th:nth-child(2) span", "Enter")
        cells = report.frame.locator(f"{section} table").first.locator("td:nth-child(2)")
        counts = [int(text) for text in cells.all_inner_texts()]
        assert counts == sorted(counts, reverse=descending)
        assert len(set(counts)) > 2
    report.press(".unfold", "Space")
    assert all(report.of_all(".fold", "it.open"))


def test_a_phone_scrolls_only_its_tables_sideways(report):
    report.resize(PHONE_PX)
    assert max(report.of_all(".answer, .tile", "it.getBoundingClientRect().bottom")) < 800
    report.unfold()
    assert report.width_px == PHONE_PX
    report.frame.wait_for_selector(".scroll.overflows[tabindex='0']")


def luminance(colour):
    channels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    linear = np.where(channels < 0.04, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_the_contrast_that_wcag_asks(report, scheme):
    report.page.emulate_media(color_scheme=scheme)
    report.frame.wait_for_function(f"matchMedia('(prefers-color-scheme: {scheme})').matches")
    pairs = report.frame.evaluate("""() => {
      const behind = (it) => {
        const colour = getComputedStyle(it).backgroundColor;
        return colour === "rgba(0, 0, 0, 0)" ? behind(it.parentElement) : colour;
      };
      const pairs = [...document.querySelectorAll("body, body *:not(option)")].map(
        (it) => `${getComputedStyle(it).color};${behind(it)}`);
      return [...new Set(pairs)].map((pair) => pair.split(";"));
    }""")
    assert (luminance(pairs[0][1]) < 0.1) == (scheme == "dark")
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_print_opens_the_folds_and_keeps_each_heading_on_the_paper(report):
    assert not any(report.of_all("th span", "it.checkVisibility()"))
    report.resize(A4_TEXT_PX)
    report.page.emulate_media(media="print")
    report.frame.wait_for_function("matchMedia('print').matches")
    assert all(report.of_all("th span", "it.checkVisibility()"))
    assert set(report.of_all("thead", "getComputedStyle(it).display")) == {"table-header-group"}
    assert max(report.of_all("th", "it.getBoundingClientRect().right")) <= A4_TEXT_PX + 1


def test_buckets_sort_by_number_and_an_empty_section_is_left_out(parts):
    for expected in (BUCKETS, BUCKETS[::-1]):
        parts.frame.click("th")
        assert parts.of_all("td", "it.textContent") == expected
    assert parts.of_all(".fold h2", "it.textContent") == ["Clip"]


@pytest.mark.parametrize("width_px", [PHONE_PX, 1280])
def test_the_keyboard_enlarges_a_picture_in_view(parts, width_px):
    parts.resize(width_px)
    small_px = parts.of_all(".card img", "it.clientWidth")[0]
    parts.press(".enlarge", "Enter")
    [(large_px, middle_px)] = parts.of_all(
        ".stage img", "[it.clientWidth, it.getBoundingClientRect().top + it.clientHeight / 2]"
    )
    assert large_px > 2 * small_px
    assert 200 < middle_px < 600
    parts.page.keyboard.press("ArrowRight")
    assert parts.frame.inner_text("dialog p") == "green"
    parts.page.keyboard.press("Escape")
    parts.frame.wait_for_function("document.activeElement.firstChild.alt === 'green'")
    assert not parts.frame.is_visible("dialog")


def test_a_clip_plays_pauses_and_steps(parts):
    def shown():
        return parts.of_all(".clip img", "it.checkVisibility()").index(True)

    assert (shown(), parts.frame.inner_text(".play")) == (0, "Play")
    parts.press(".play", "Space")
    parts.frame.wait_for_function("document.querySelector('.clip img').hidden")
    parts.page.keyboard.press("Space")
    paused_at = shown()
    for _ in range(4):
        parts.frame.evaluate("new Promise(done => setTimeout(done, 45))")
        assert shown() == paused_at
    parts.press(".clip input", "End")
    assert (shown(), parts.frame.inner_text(".clip output")) == (2, "Frame 3 of 3")
    assert parts.surprises == []
