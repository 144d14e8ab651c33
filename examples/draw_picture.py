"""Draws apple.png, the picture that `make example` predicts on."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 1280


def draw_apple() -> Image.Image:
    picture = Image.new("RGB", (SIDE, SIDE), "#f6f1e7")
    ImageDraw.Draw(picture).ellipse((330, 1040, 990, 1170), fill="#bdb4a4")
    picture = picture.filter(ImageFilter.GaussianBlur(28))

    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    angle = np.arctan2(x, 0.12 - y)  # 0 at the top
    dimples = 0.15 * np.exp(-((angle / 0.3) ** 2)) + 0.06 * np.exp(-(((np.pi - abs(angle)) / 0.22) ** 2))
    inside = np.hypot(x * (0.98 + 0.14 * y), y - 0.12) < 0.64 - dimples
    light = np.exp(-((x + 0.22) ** 2 + (y + 0.1) ** 2) / 0.45)[..., None]
    gloss = np.exp(-((x + 0.3) ** 2 / 0.008 + (y + 0.14) ** 2 / 0.025))[..., None]
    skin = np.array([105, 8, 18]) + light * [130, 32, 22] + gloss * [60, 170, 160]
    picture.paste(Image.fromarray(skin.clip(0, 255).astype(np.uint8)), mask=Image.fromarray(inside))

    pen = ImageDraw.Draw(picture)
    along = np.linspace(0, 1, 40)
    pen.line(list(zip(640 + 50 * along**2, 420 - 230 * along, strict=True)), fill="#5a3a1e", width=30, joint="curve")
    bulge = 60 * np.sin(np.pi * along)
    edges = [list(zip(665 + 290 * along, 290 - 120 * along + side * bulge, strict=True)) for side in (-1, 1)]
    pen.polygon(edges[0] + edges[1][::-1], fill="#3f8f3a")
    return picture.resize((SIDE // 4, SIDE // 4), Image.Resampling.LANCZOS)


if __name__ == "__main__":
    draw_apple().save(Path(__file__).with_name("apple.png"), optimize=True)
