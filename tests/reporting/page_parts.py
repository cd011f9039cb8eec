"""What a written page holds."""

import html
import json
import re
from pathlib import Path

import pandas as pd


def _text(markup):
    return html.unescape(re.sub(r"<[^>]+>", "", markup.replace("<small>", " | "))).strip()


def text_of(folder):
    """Without its style, script and pictures."""
    page = Path(folder, "report.html").read_text()
    return _text(re.sub(r"(?s)<(style|script)>.*?</\1>", "", page))


def rows_of(folder):
    """Of all tables. A cell's small print follows a bar."""
    rows = re.findall(r"(?s)<tr>(.*?)</tr>", Path(folder, "report.html").read_text())
    return [list(map(_text, re.findall(r"(?s)<t[dh][^>]*>(.*?)</t[dh]>", row))) for row in rows]


def totals_of(folder, noun):
    """Of the gallery that counts this noun."""
    found = re.findall(r"data-gallery='(.*?)'", Path(folder, "report.html").read_text())
    (gallery,) = (each for each in map(json.loads, found) if each["noun"] == noun)
    facets = dict(gallery["facets"])
    totals = pd.DataFrame(gallery["totals"], columns=["count", *facets])
    return totals.assign(
        **{name: totals[name].map(dict(enumerate(values))) for name, values in facets.items()}
    )
