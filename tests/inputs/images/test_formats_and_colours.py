import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from ovczsl import ImageError
from ovczsl.inputs.images.colours import profile_of
from ovczsl.inputs.images.decoder import decode
from tests.helpers import APPLE, SAMPLES, encoded

PHOTO = Image.open(APPLE).convert("RGB")
# From the published conversions of linear light to sRGB's.
TO_SRGB = {
    12: [[1.2249, -0.2247, 0], [-0.0420, 1.0419, 0], [-0.0197, -0.0786, 1.0979]],
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
}
COLOUR = (180, 110, 70)


def pixels(content):
    return np.asarray(decode(content, 10_000)).astype(int)


def converted(primaries):
    linear = TO_SRGB[primaries] @ ((np.array(COLOUR) / 255 + 0.055) / 1.055) ** 2.4
    return 255 * (1.055 * linear ** (1 / 2.4) - 0.055)


def grey_tiff(data, bits, photometric=1, **more):
    """Two pixels."""
    tags = {256: 2, 257: 1, 258: bits, 259: 1, 262: photometric, 273: 8, 277: 1, 278: 1, 279: len(data)}
    tags |= {int(name[1:]): value for name, value in more.items()}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, tags[tag]) for tag in sorted(tags))
    return b"II*\0" + struct.pack("<I", 16) + data.ljust(8, b"\0") + struct.pack("<H", len(tags)) + entries + bytes(4)


def with_code_points(content, primaries, curve):
    start = content.index(b"colrnclx") + 8
    return content[:start] + struct.pack(">HH", primaries, curve) + content[start + 4 :]


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_nothing_more(progressive):
    whole = encoded(PHOTO, "JPEG", progressive=progressive)
    np.testing.assert_array_equal(pixels(whole[:-2]), pixels(whole))
    for kept in (len(whole) - 40, len(whole) // 2):
        with pytest.raises(ImageError, match="cut off"):
            decode(whole[:kept], 1)


def test_a_png_may_have_much_metadata():
    (history := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "edit " * 250_000, zip=True)
    np.testing.assert_array_equal(pixels(encoded(PHOTO, "PNG", pnginfo=history)), PHOTO)
    history.add_text("more", "edit " * 4_000_000, zip=True)
    with pytest.raises(ImageError, match="metadata past the limit"):
        pixels(encoded(PHOTO, "PNG", pnginfo=history))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (grey_tiff(b"\xff\xf8\x00", 12), [255, 128]),
        (grey_tiff(struct.pack("<2H", 0, 49151), 16, photometric=0), [255, 64]),
        (grey_tiff(struct.pack("<2f", 0, 0.75), 32, photometric=0, t339=3), [255, 64]),
        (grey_tiff(bytes([0, 191]), 8, photometric=0), [255, 64]),
    ],
    ids=["12 bits", "16 bits, white is zero", "float, white is zero", "8 bits, white is zero"],
)
def test_a_grey_tiff_has_the_range_that_it_states(content, expected):
    assert pixels(content)[0, :, 0].tolist() == expected


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\xff\x0a" + bytes(50), "JPEG XL"),
        (encoded(PHOTO, "JPEG2000"), "JPEG 2000"),
        (encoded(PHOTO, "PPM"), "supported format"),
        (grey_tiff(bytes(2), 8, t50706=1), "raw file"),
        (grey_tiff(bytes(2), 8, t254=1), "raw file"),
        (with_code_points(encoded(PHOTO, "AVIF"), 9, 16), "HDR"),
        (with_code_points((SAMPLES / "apple-turned.heic").read_bytes(), 9, 18), "HDR"),
    ],
    ids=range(7),
)
def test_a_sound_file_that_cannot_be_read_rightly_is_unsupported(content, kind):
    with pytest.raises(ImageError, match=kind) as refusal:
        pixels(content)
    assert "supported" in str(refusal.value)
    assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize("primaries", TO_SRGB)
@pytest.mark.parametrize("form", ["PNG RGB", "PNG RGBA", "PNG P", "TIFF RGB", "JPEG RGB", "AVIF RGB"])
def test_wide_colours_are_converted(primaries, form):
    name, mode = form.split()
    picture = Image.new("RGB", (16, 16), COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)
    if name == "AVIF":
        content = with_code_points(encoded(picture, name, quality=100), primaries, 13)
    else:
        content = encoded(picture, name, icc_profile=profile_of(primaries))
    np.testing.assert_allclose(pixels(content)[8, 8], converted(primaries), atol=3)


@pytest.mark.parametrize(
    "profile", [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"junk"], ids=["sRGB", "junk"]
)
def test_an_srgb_or_broken_profile_costs_no_conversion(profile, monkeypatch):
    content = encoded(PHOTO, "PNG", icc_profile=profile)
    np.testing.assert_array_equal(pixels(content), PHOTO)
    monkeypatch.delattr(ImageCms.ImageCmsTransform, "apply")
    np.testing.assert_array_equal(pixels(content), PHOTO)
