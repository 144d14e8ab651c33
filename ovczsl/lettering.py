"""Text in any script, as pixels, with no font or library of the system.

Pillow has no fallback from font to font, and joins Arabic or orders Hindi only where the system has FriBiDi.
"""

import math
import unicodedata
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

import uharfbuzz as hb
from PIL import Image

_UNITS = 1000  # A font's size, while shaping.
_LINE_HEIGHT = 1.62  # Leaves room for the stacked marks of Thai and Burmese.
_BASELINE = 1.1
_MOST_CHARACTERS = 300

# The font, the glyph's number in it, and its place on the line in font sizes.
Glyph = tuple[hb.Font, int, float, float]


def lines_of(text: str, size: int, width: float) -> list[str]:
    """Breaks at spaces, and within a word only where it is wider than a line. A very long text is cut short."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    if len(text) > _MOST_CHARACTERS:
        text = text[:_MOST_CHARACTERS] + "…"
    lines = [""]
    for word in text.split():
        pieces = [word] if _shape(word)[1] * size <= width else _letters(word)
        for space, piece in zip([" ", *[""] * (len(pieces) - 1)], pieces, strict=True):
            if lines[-1] and _shape(lines[-1] + space + piece)[1] * size > width:
                lines.append("")
            lines[-1] += space + piece if lines[-1] else piece
    return lines


def extent_of(lines: list[str], size: int) -> tuple[int, int]:
    """The size of `ink_of`, which has a margin on each side."""
    widest = max(_shape(line)[1] for line in lines)
    return math.ceil(widest * size) + 2 * (size // 4), math.ceil(len(lines) * _LINE_HEIGHT * size)


def ink_of(lines: list[str], size: int) -> Image.Image:
    """A mask through which to paste the letters' colour."""
    width, height = extent_of(lines, size)
    pen = hb.RasterDraw()
    pen.extents = hb.RasterExtents(0, 0, width, height, width)
    for row, line in enumerate(lines):
        baseline = round((row * _LINE_HEIGHT + _BASELINE) * size)
        for font, glyph, x, y in _shape(line)[0]:
            pen.transform = (size / _UNITS, 0, 0, -size / _UNITS, size // 4 + x * size, baseline - y * size)
            pen.draw_glyph(font, glyph)
    return Image.frombytes("L", (width, height), pen.render().buffer)


def _letters(text: str) -> list[str]:
    """Each character with the marks and joiners that follow it."""
    letters: list[str] = []
    for character in text:
        if letters and unicodedata.category(character) in {"Mn", "Mc", "Me", "Cf"}:
            letters[-1] += character
        else:
            letters.append(character)
    return letters


@lru_cache(maxsize=4096)
def _shape(line: str) -> tuple[tuple[Glyph, ...], float]:
    """The glyphs from left to right, and the line's width in font sizes."""
    letters = _letters(line)
    keyed = zip(_levels(letters), map(_font_for, letters), letters, strict=True)
    runs: list[tuple[int, hb.Font, str]] = [
        (key[0], key[1], "".join(one[2] for one in run)) for key, run in groupby(keyed, lambda one: one[:2])
    ]
    for least in (2, 1):
        spans = groupby(runs, lambda run: run[0] >= least)  # noqa: B023
        runs = [run for is_turned, span in spans for run in list(span)[:: -1 if is_turned else 1]]
    glyphs, x = [], 0.0
    for level, font, text in runs:
        buffer = hb.Buffer()
        buffer.add_codepoints([ord(character) for character in text])
        buffer.direction = "rtl" if level % 2 else "ltr"
        # Chinese and Japanese write some characters differently, and only kana tell the two apart.
        buffer.language = "ja" if any("\u3040" <= character <= "\u30ff" for character in line) else "zh-Hans"
        buffer.guess_segment_properties()
        hb.shape(font, buffer)
        for info, place in zip(buffer.glyph_infos, buffer.glyph_positions, strict=True):
            glyphs.append((font, info.codepoint, x + place.x_offset / _UNITS, place.y_offset / _UNITS))
            x += place.x_advance / _UNITS
    return tuple(glyphs), x


def _levels(letters: list[str]) -> list[int]:
    """The core of Unicode's bidirectional algorithm. Odd levels run from right to left."""
    kinds = [unicodedata.bidirectional(letter[0]) for letter in letters]
    base = next((int(kind != "L") for kind in kinds if kind in {"L", "R", "AL"}), 0)
    # Beside spaces and signs, digits count as the letters before them.
    sides: list[int | None] = []
    last = base
    for kind in kinds:
        last = {"L": 0, "R": 1, "AL": 1}.get(kind, last)
        sides.append(last if kind in {"L", "R", "AL", "EN", "AN"} else None)
    levels, brackets = [], []
    for at, (kind, side) in enumerate(zip(kinds, sides, strict=True)):
        is_in_number = (
            kind in {"CS", "ES", "ET"}
            and kinds[at - 1 : at] == ["EN"]
            and (kind == "ET" or kinds[at + 1 : at + 2] == ["EN"])
        )
        if side is None:
            before = next((one for one in reversed(sides[:at]) if one is not None), base)
            after = next((one for one in sides[at:] if one is not None), base)
            side = before if before == after or is_in_number else base
            # A bracket is closed in the direction in which it was opened.
            if (category := unicodedata.category(letters[at][0])) == "Ps":
                brackets.append(side)
            elif category == "Pe" and brackets:
                side = sides[at] = brackets.pop()
        levels.append(2 if kind == "AN" or (side and (kind == "EN" or is_in_number)) else side or 2 * base)
    return levels


@lru_cache(maxsize=4096)
def _font_for(letter: str) -> hb.Font:
    """The first font that has the letter with all its marks, or else the letter alone."""
    marked = [character for character in letter if unicodedata.category(character) != "Cf"]
    for wanted in (marked, letter[0]):
        for font in _fonts():
            if all(font.get_nominal_glyph(ord(character)) for character in wanted):
                return font
    return _fonts()[0]


@cache
def _fonts() -> list[hb.Font]:
    """Noto Sans for most scripts. Matplotlib's DejaVu adds a few more."""
    noto = _folder_of("manimgx_fonts")
    files = [
        noto / "NotoSans[wght].ttf",
        *sorted(noto.glob("NotoSans[A-Z]*.ttf")),
        _folder_of("manimgx_fonts_cjk") / "NotoSansCJK-VF.otf.ttc",
        noto / "NotoEmoji[wght].ttf",
        _folder_of("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf",
    ]
    fonts = [hb.Font(hb.Face(hb.Blob.from_file_path(str(file)))) for file in files]
    for font in fonts:
        font.scale = (_UNITS, _UNITS)
        font.set_variations({"wght": 500})
    return fonts


def _folder_of(package: str) -> Path:
    """Without importing it, which is slow for Matplotlib."""
    found = find_spec(package)
    if not (found and found.origin):
        raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    return Path(found.origin).parent
