"""Draws scene.png, a picture of several things for `ovczsl describe` to find."""

from pathlib import Path

from PIL import Image, ImageDraw

WIDTH, HEIGHT, SHRINK = 1920, 1080, 3
LINE = {"outline": "#2b2b2b", "width": 6}


def draw_shirt(pen: ImageDraw.ImageDraw) -> None:
    left = [(330, 90), (200, 130), (70, 280), (160, 360), (235, 290), (230, 660)]
    pen.polygon([*left, *((800 - x, y) for x, y in reversed(left))], fill="#cf2a2a", **LINE)
    pen.chord((330, 25, 470, 155), 0, 180, fill="#8f1717", **LINE)


def draw_trousers(pen: ImageDraw.ImageDraw) -> None:
    left = [(860, 130), (835, 380), (810, 980), (965, 980), (1010, 400)]
    pen.polygon([*left, *((2020 - x, y) for x, y in reversed(left))], fill="#2c58a8", **LINE)
    pen.rectangle((860, 130, 1160, 180), fill="#234788", **LINE)
    pen.line([(1010, 180), (1010, 400)], fill="#2b2b2b", width=6)
    pen.arc((780, 100, 935, 265), 0, 90, fill="#e0b85a", width=6)
    pen.arc((1085, 100, 1240, 265), 90, 180, fill="#e0b85a", width=6)
    pen.ellipse((998, 143, 1022, 167), fill="#e0b85a")


def draw_handbag(pen: ImageDraw.ImageDraw) -> None:
    pen.arc((1480, 430, 1720, 810), 180, 360, fill="#1c5e2c", width=24)
    pen.polygon([(1410, 610), (1790, 610), (1840, 930), (1360, 930)], fill="#2f9445", **LINE)
    pen.polygon([(1410, 610), (1790, 610), (1780, 740), (1600, 790), (1420, 740)], fill="#277a39", **LINE)
    pen.ellipse((1575, 745, 1625, 795), fill="#e0b85a", **LINE)


if __name__ == "__main__":
    picture = Image.new("RGB", (WIDTH, HEIGHT), "#f6f1e7")
    for draw in (draw_shirt, draw_trousers, draw_handbag):
        draw(ImageDraw.Draw(picture))
    small = picture.resize((WIDTH // SHRINK, HEIGHT // SHRINK), Image.Resampling.LANCZOS)
    small.save(Path(__file__).with_name("scene.png"), optimize=True)
