"""The command itself, and its page in Chromium."""

import signal
import subprocess
import sys
import zipfile

import pandas as pd
import pytest

from tests.explorer.browsing import MARKUP, ODD_COLUMN
from tests.support import environment


@pytest.fixture
def url(runs, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    words = [sys.executable, "-m", "perfeval", "explore", runs / "a", "port=0", "browser=false"]
    variables = environment(TMPDIR=str(scratch))
    with subprocess.Popen(words, env=variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    assert not list(scratch.iterdir())


@pytest.fixture
def page(browser):
    return browser.new_page(viewport={"width": 1200, "height": 500})


def test_a_user_filters_opens_and_exports(page, url, runs):
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)
    rows, unsure = (
        pd.read_parquet(runs / name / "roi0/objects.parquet") for name in ("a", "a_unsure")
    )
    surprises, keys = [], page.keyboard
    for event in ("pageerror", "dialog"):
        page.on(event, lambda what: surprises.append(what))
    page.on("request", lambda sent: sent.url.startswith(url) or surprises.append(sent.url))

    def shows(chosen):
        expect(page.locator("#total")).to_contain_text(f"{len(chosen)} of ")
        assert page.locator("#total").inner_text().split()[0] == str(len(chosen))

    page.goto(f"{url}?show=table")
    keys.type("/rnge_m < 30\n")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean range_m?")
    keys.press("Control+a")
    keys.type("range")
    keys.press("Tab")  # completes the column
    keys.type("< 30\n")
    shows(near := rows[rows["range_m"] < 30])
    expect(page.locator("#where")).to_be_focused()

    page.get_by_label("Add a histogram").select_option(ODD_COLUMN)
    page.locator(".bar", has_text=MARKUP).press("Enter")
    shows(near[near[ODD_COLUMN] == MARKUP])
    expect(page.locator(".bar", has_text=MARKUP)).to_be_focused()
    page.locator(".bar", has_text="it's blue").click(modifiers=["Shift"])
    shows(painted := near[near[ODD_COLUMN].isin([MARKUP, "it's blue"])])
    page.reload()
    shows(painted)

    page.locator("#export-title").press("Enter")
    with page.expect_download() as download:
        page.get_by_text("Download as zip").click()
    with zipfile.ZipFile(download.value.path()) as archive, archive.open("objects.csv") as table:
        assert len(pd.read_csv(table)) == len(painted)

    page.locator(".list tbody a").first.press("Enter")
    expect(page.locator("#place")).to_have_text(f"1 of {len(painted)}")
    keys.press("ArrowRight")
    expect(page.locator("#place")).to_have_text(f"2 of {len(painted)}")
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth)")
    assert page.locator("dialog img").count() >= 5
    keys.press("Escape")
    expect(page.locator(".list tbody a").nth(1)).to_be_focused()
    page.go_back()
    expect(page.locator("#place")).to_have_text(f"2 of {len(painted)}")
    keys.press("Escape")

    page.get_by_text("Clear all").click()
    shows(rows)
    page.get_by_role("slider").fill("0.6")
    shows(unsure)
    assert "conf=0.6" in page.url

    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.locator("#export-title").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    assert not surprises
