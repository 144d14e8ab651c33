import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from ovczsl import lettering
from ovczsl.lettering import extent_of, ink_of, lines_of

WORDS = {
    "Korean": "빨간셔츠",
    "Chinese": "红色衬衫襯",
    "Japanese": "赤いシャツ",
    "Thai": "เสื้อสีน้ำเงิน",
    "Hindi": "लालकमीज़",
    "Arabic": "قميصأحمر",
    "Hebrew": "חולצה",
    "Bengali": "লালশার্ট",
    "Tamil": "சட்டை",
    "Khmer": "អាវក្រហម",
    "Burmese": "အင်္ကျီ",
    "Amharic": "ሸሚዝ",
    "Russian": "рубашка",
    "Greek": "κόκκινο",
    "Vietnamese": "áođỏ",
    "Emoji": "🍎👕",
}


def ink(text, size=24):
    return ink_of([text], size)


def glyphs(text):
    """From left to right."""
    return [(font, glyph) for font, glyph, _, _ in lettering._shape(text)[0]]


def unshaped(text):
    return [glyph for character in text for glyph in glyphs(character)]


@pytest.mark.parametrize("word", WORDS.values(), ids=WORDS)
def test_no_script_is_drawn_as_empty_squares(word):
    missing = ink("\U0010fffd")
    assert missing.getbbox()
    for character in word:
        assert ink(character).getbbox() and ink(character) != missing
    assert all(glyph for _, glyph in glyphs(f"1. {word} shirt"))
    drawn = np.asarray(ink(word))
    assert not drawn[[0, -1]].any() and not drawn[:, [0, -1]].any(), "It is cut off."


def test_letters_look_as_freetype_draws_them():
    font = ImageFont.truetype(lettering._folder_of("manimgx_fonts") / "NotoSans[wght].ttf", 100)
    font.set_variation_by_name("Medium")
    ours = ink("Red bag", 100)
    theirs = Image.new("L", ours.size)
    ImageDraw.Draw(theirs).text((25, 110), "Red bag", 255, font, anchor="ls")
    ours, theirs = np.asarray(ours) > 127, np.asarray(theirs) > 127
    assert (ours & theirs).sum() / (ours | theirs).sum() > 0.8


def test_arabic_is_joined_and_hindi_is_reordered():
    assert not set(glyphs("سلم")) & set(unshaped("سلم"))
    assert glyphs("कि")[1:] == glyphs("क")
    assert len(glyphs("क्ष")) == 1


@pytest.mark.parametrize(
    ("typed", "seen"),
    [
        ("אב גד", "דג בא"),
        ("red אב גד bag", "red דג בא bag"),
        ("12. אב", "בא .12"),
        ("אב 3.5 גד", "דג 3.5 בא"),
        ("אב red bag גד", "דג red bag בא"),
        ("אב (XL) 3", "3 (XL) בא"),
        ("12. red 50%", "12. red 50%"),
    ],
)
def test_mixed_directions(typed, seen):
    assert glyphs(typed) == unshaped(seen)


@pytest.mark.parametrize("text", ["a red and rather long-sleeved shirt", WORDS["Thai"] * 5, WORDS["Chinese"] * 5])
def test_lines_fit_and_lose_nothing(text):
    lines = lines_of(text, 12, 60)
    assert extent_of(lines, 12)[0] <= 60 + 2 * 3
    assert "".join(lines).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("text", ["", " \n", "\u0301", "\u200d", "a\x00b", "\udcff", "x" * 10**5], ids=range(7))
def test_odd_text_is_drawn_in_a_small_space(text):
    lines = lines_of(text, 12, 200)
    assert ink_of(lines, 12).size == extent_of(lines, 12) and len(lines) < 20
