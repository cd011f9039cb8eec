"""Text on images. Each text is rendered once, since most come again and again."""

import math
import unicodedata
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

CJK_FONTS = {"Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Microsoft YaHei"}
SPACE_EM = 0.32


def write(
    image: Image.Image,
    at_px: tuple[float, float],
    text: str,
    colour: str,
    size_px: float,
    anchor: str = "la",
    turn_deg: int = 0,
    outline_px: int = 0,
) -> None:
    """On one line. `anchor` is as in Pillow, and the text turns anticlockwise about it."""
    inks = [("black", outline_px), (colour, 0)] if outline_px else [(colour, 0)]
    for ink, stroke_px in inks:
        mask, left, top = _mask(_one_line(text), size_px, anchor, turn_deg, stroke_px)
        image.paste(ink, (round(at_px[0] + left), round(at_px[1] + top)), mask)


def write_words(
    image: Image.Image, at_px: tuple[float, float], text: str, colour: str, size_px: float
) -> None:
    """For a text that comes once, in words that come often."""
    x_px, y_px = at_px
    for word in text.split() if not _is_right_to_left(text) else [text]:
        write(image, (x_px, y_px + size_px), word, colour, size_px, "ls")  # fonts differ in height
        x_px += width_px(word, size_px) + SPACE_EM * size_px


def _is_right_to_left(text: str) -> bool:
    return any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)


@lru_cache(1024)
def width_px(text: str, size_px: float) -> float:
    return _font_for(text, size_px).getlength(_one_line(text))


def _one_line(text: str) -> str:
    return " ".join(text.split())


@lru_cache(1024)
def _mask(
    text: str, size_px: float, anchor: str, turn_deg: int, stroke_px: int
) -> tuple[Image.Image, float, float]:
    """With where its corner lies from the anchor."""
    font = _font_for(text, size_px)
    left, top, right, bottom = font.getbbox(text, stroke_width=stroke_px, anchor=anchor)
    mask = Image.new("L", (math.ceil(right - left), math.ceil(bottom - top)))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor, stroke_width=stroke_px)
    if not turn_deg or not text:
        return mask, left, top
    mask = mask.rotate(turn_deg, Image.Resampling.BICUBIC, expand=True)
    x, y, turn_rad = (left + right) / 2, (top + bottom) / 2, math.radians(turn_deg)
    cos, sin = math.cos(turn_rad), math.sin(turn_rad)
    return mask, x * cos + y * sin - mask.width / 2, y * cos - x * sin - mask.height / 2


def _font_for(text: str, size_px: float) -> ImageFont.FreeTypeFont:
    is_cjk = not text.isascii() and any(unicodedata.east_asian_width(c) in "WF" for c in text)
    return _font(_cjk_file() if is_cjk else _dejavu_file(), size_px)


@cache
def _font(path: Path, size_px: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size_px)


@cache
def _dejavu_file() -> Path:
    """Matplotlib's, which takes long to import. Debian's package leaves its fonts elsewhere."""
    package = find_spec("matplotlib")
    path = Path(str(package and package.origin)).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf"
    if path.exists():
        return path
    from matplotlib.font_manager import findfont

    return Path(findfont("DejaVu Sans"))


@cache
def _cjk_file() -> Path:
    from matplotlib.font_manager import findfont, fontManager

    installed = sorted(CJK_FONTS & set(fontManager.get_font_names()))
    return Path(findfont(installed[0])) if installed else _dejavu_file()
