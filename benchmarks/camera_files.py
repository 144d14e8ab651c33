"""Photos of 12 megapixels as a phone writes them, made from small ones. It needs `pip install pillow-heif`."""

import io
import random
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageChops, ImageCms, ImageFilter, ImageOps

from benchmarks.common import data_folder
from ovczsl.inputs.images.colours import profile_of

SIZE = 4032, 3024
FOLDER = Path(gettempdir(), "ovczsl-camera-photos-1")
_DISPLAY_P3 = 12
_PIECE = 504, 378
_NOISE_LEVELS = 3
_SETTINGS = {
    "jpg": {"quality": 92},
    "heic": {"quality": 50, "tile_size": 512, "thumbnails": [320], "enc_params": {"preset": "superfast"}},
}


def camera_photos(suffix: str, count: int) -> list[Path]:
    """They are made once, and kept. All are in Display P3, and every second one is stored on its side."""
    paths = {number: FOLDER / f"{number:03}.{suffix}" for number in range(count)}
    FOLDER.mkdir(exist_ok=True)
    for number, path in paths.items():
        if not path.exists():
            content = _file_of(_scene(number), suffix, is_sideways=number % 2 == 1)
            (partial := path.with_suffix(".part")).write_bytes(content)
            partial.replace(path)
    return list(paths.values())


def _scene(number: int) -> Image.Image:
    """One photo enlarged, under the finest detail of 64 others and a sensor's noise."""
    small = sorted((data_folder("coco") / "images").iterdir())
    random.Random(0).shuffle(small)
    photo = Image.open(small[number]).convert("RGB")
    if number % 2:
        photo = photo.transpose(Image.Transpose.ROTATE_90)
    in_p3 = ImageCms.profileToProfile(photo, ImageCms.createProfile("sRGB"), io.BytesIO(profile_of(_DISPLAY_P3)))
    mosaic = Image.new("L", SIZE)
    for place, path in enumerate(random.Random(number).sample(small, 64)):
        mosaic.paste(Image.open(path).crop((0, 0, *_PIECE)), (place % 8 * _PIECE[0], place // 8 * _PIECE[1]))
    detail = ImageChops.subtract(mosaic, mosaic.filter(ImageFilter.BoxBlur(2)), scale=2, offset=128)
    noise = np.random.default_rng(number).integers(-_NOISE_LEVELS, _NOISE_LEVELS + 1, SIZE[::-1], dtype=np.int16)
    texture = Image.fromarray((np.asarray(detail) + noise).astype(np.uint8)).convert("RGB")
    return ImageChops.add(ImageOps.fit(in_p3, SIZE), texture, offset=-128)


def _file_of(scene: Image.Image, suffix: str, is_sideways: bool) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if is_sideways else 1
    settings = _SETTINGS[suffix] | {"exif": exif.tobytes(), "icc_profile": profile_of(_DISPLAY_P3)}
    file = io.BytesIO()
    if suffix == "heic":
        pillow_heif.encode("RGB", SIZE, scene.tobytes(), file, **settings)
    else:
        scene.save(file, "JPEG", **settings)
    return file.getvalue()
