import io
import struct
import zlib
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from ovczsl import ImageError
from ovczsl.formats.folder.manifest import Preprocessing
from ovczsl.inputs.images.colours import profile_of
from ovczsl.inputs.images.decoder import decode, decode_for_model, fitted_pixels, load_pixels, scaled_down
from tests.helpers import APPLE, SAMPLES, WORDS, encoded

PICTURE = Image.open(APPLE).resize((128, 96))
FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF"]
CROPPING = Preprocessing(size=224, short_side=256, resample=3)


def difference(source, expected=PICTURE):
    return np.abs(np.asarray(decode(source, 224), dtype=int) - np.asarray(expected.convert("RGB"))).mean()


def test_every_form_of_a_picture_gives_the_same_answer(model, tmp_path):
    misnamed = tmp_path / "really a png.jpg"
    misnamed.write_bytes(encoded(PICTURE, "PNG"))
    expected = model.predict(PICTURE, WORDS)
    with misnamed.open("rb") as file:
        forms = [misnamed, str(misnamed), file, misnamed.read_bytes(), io.BytesIO(misnamed.read_bytes())]
        forms += [np.asarray(PICTURE), np.asfortranarray(PICTURE), np.asarray(PICTURE.convert("RGBA"))]
        forms += [encoded(PICTURE, name, lossless=True) for name in ("WEBP", "TIFF", "BMP")]
        for form in forms:
            assert model.predict(form, WORDS) == expected


@pytest.mark.parametrize("image_format", FORMATS)
def test_formats(image_format):
    assert difference(encoded(PICTURE, image_format)) < 4


def test_heic_is_read_and_turned_once():
    assert difference(SAMPLES / "apple-turned.heic") < 4
    assert difference(Image.open(SAMPLES / "apple-turned.heic")) < 4


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize(("orientation", "stored"), [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90")])
def test_exif_rotation(image_format, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(PICTURE.transpose(Image.Transpose[stored]), image_format, exif=exif)
    assert difference(data) < 4
    assert difference(Image.open(io.BytesIO(data))) < 4


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_equals_pillows(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(PICTURE, "PNG", exif=exif)
    assert difference(data, ImageOps.exif_transpose(Image.open(io.BytesIO(data)))) == 0


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP"])
def test_broken_metadata_does_not_cost_the_picture(image_format):
    assert difference(encoded(PICTURE, image_format, exif=b"Exif\0\0 no such thing")) < 4


def test_animation_gives_its_first_frame():
    assert difference(encoded(PICTURE, "GIF", save_all=True, append_images=[Image.new("RGB", PICTURE.size)])) < 4


@pytest.mark.parametrize(
    ("data", "colour"),
    [
        (encoded(Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "PNG"), "white"),
        (encoded(Image.new("RGBA", (4, 4), (255, 0, 0, 128)), "PNG"), (255, 127, 127)),
        (encoded(Image.new("LA", (4, 4), (0, 0)), "PNG"), "white"),
        (encoded(Image.new("P", (4, 4), 0), "PNG", transparency=0), "white"),
        (encoded(Image.new("P", (4, 4), 0), "GIF", transparency=0), "white"),
        (encoded(Image.new("I;16", (4, 4), 700), "PNG", transparency=700), "white"),
    ],
    ids=range(6),
)
def test_transparency_is_laid_on_white(data, colour):
    assert difference(data, Image.new("RGB", (4, 4), colour)) == 0


@pytest.mark.parametrize("image_format", ["JPEG", "TIFF"])
def test_cmyk(image_format):
    assert difference(encoded(PICTURE.convert("CMYK"), image_format)) < 4


def test_grey_of_any_depth_is_scaled_not_clipped():
    grey = PICTURE.convert("L")
    deep = np.asarray(grey).astype(np.uint16) * 257
    forms = [encoded(grey, "PNG"), np.asarray(grey), np.asarray(grey)[..., None], grey.convert("F")]
    forms += [encoded(Image.fromarray(deep), "PNG"), encoded(Image.fromarray(deep.astype(">u2")), "TIFF")]
    forms += [Image.fromarray(deep.astype(np.int32)), Image.fromarray(np.asarray(grey, dtype=np.float32) / 255)]
    assert [difference(form, grey) for form in forms] == [0] * len(forms)


@pytest.mark.parametrize("size", [(1, 1), (500, 1), (1, 500), (1_000_000, 1)])
@pytest.mark.parametrize("preprocessing", [Preprocessing(size=224, resample=2), CROPPING])
def test_extreme_shapes(size, preprocessing):
    pixels = load_pixels(encoded(Image.new("RGB", size, (9, 99, 199)), "PNG"), preprocessing)
    assert pixels.shape == (224, 224, 3)
    assert np.abs(pixels - np.array([9, 99, 199])).max() <= 1


def test_48_megapixels_are_decoded_small_and_look_the_same():
    large = PICTURE.resize((8000, 6000))
    data = encoded(large, "JPEG", quality=90)
    assert decode(data, 224).size == (1000, 750)
    assert np.abs(load_pixels(data, CROPPING).astype(int) - load_pixels(large, CROPPING)).mean() < 1


def turned_png(size, orientation, **settings):
    """A file, and Pillow's upright picture of it."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(PICTURE.resize(size), "PNG", exif=exif, **settings)
    return data, ImageOps.exif_transpose(Image.open(io.BytesIO(data)))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("size", "short_side"), [((211, 160), None), ((211, 160), 37), ((5000, 150), 37)])
def test_a_large_turned_picture_gives_the_pixels_of_an_upright_one(orientation, size, short_side):
    preprocessing = Preprocessing(size=32, short_side=short_side, resample=2)
    data, upright = turned_png(size, orientation)
    photo = decode_for_model(data, preprocessing)
    for shrink in partial(fitted_pixels, preprocessing=preprocessing), partial(scaled_down, long_side=100):
        assert np.array_equal(shrink(photo), shrink(upright))


@pytest.mark.parametrize(("size", "is_large"), [((1200, 895), False), ((1200, 896), True)])
def test_only_a_large_picture_is_shrunk_before_its_colours_are_converted(size, is_large):
    data, picture = turned_png(size, 1, icc_profile=profile_of(12))
    shrink = partial(Image.Image.resize, size=(224, 224), resample=2)

    def convert(picture):
        return ImageCms.profileToProfile(picture, io.BytesIO(profile_of(12)), ImageCms.createProfile("sRGB"))

    expected = convert(shrink(picture)) if is_large else shrink(convert(picture))
    np.testing.assert_array_equal(load_pixels(data, Preprocessing(size=224, resample=2)), expected)


def test_a_transparent_colour_of_a_large_picture_is_laid_on_white_before_it_is_shrunk():
    stripes = np.tile(np.array([[[0, 0, 0], [200, 200, 200]]], np.uint8), (200, 100, 1))
    data = encoded(Image.fromarray(stripes), "PNG", transparency=(0, 0, 0))
    assert load_pixels(data, Preprocessing(size=20, resample=2)).min() > 220


def test_a_model_gets_12_megapixels_at_half_scale():
    data = encoded(Image.new("RGB", (4032, 3024)), "JPEG")
    assert decode_for_model(data, Preprocessing(size=224, resample=2)).size == (2016, 1512)


@pytest.mark.parametrize("side", [15_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(side):
    data = bytearray(encoded(PICTURE, "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ImageError, match="210 megapixels"):
        decode(data, 224)


@pytest.mark.parametrize("image_format", [*FORMATS, "HEIC", "empty", "text"])
def test_bad_files_are_named(image_format, tmp_path):
    special = {"HEIC": (SAMPLES / "apple-turned.heic").read_bytes(), "empty": b"", "text": b"a shopping list"}
    data = special[image_format] if image_format in special else encoded(PICTURE, image_format)
    (tmp_path / "holiday.jpg").write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(ImageError, match=r"holiday\.jpg"):
        decode(tmp_path / "holiday.jpg", 224)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.jpg", "missing.jpg: No such file"),
        (SAMPLES, "Cannot open"),
        ("http://127.0.0.1/a.jpg", "never fetched"),
        (np.zeros((4, 4, 3)), "float64"),
        (np.zeros((3, 8, 8), np.uint8), "shape"),
        (np.zeros((0, 8, 3), np.uint8), "no pixels"),
        (io.StringIO("text"), "StringIO"),
        (None, "NoneType"),
    ],
)
def test_other_sources_get_a_clear_error(source, message):
    with pytest.raises(ImageError, match=message):
        decode(source, 224)


@given(st.sampled_from(FORMATS), st.integers(0, 300), st.binary(min_size=1, max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_damaged_bytes_give_a_picture_or_our_error(image_format, offset, junk):
    data = bytearray(encoded(PICTURE.resize((16, 12)), image_format))
    data[offset : offset + len(junk)] = junk
    try:
        assert decode(data, 224, max_pixels=10**6).mode == "RGB"
    except ImageError as error:
        assert "The image" in str(error)
