"""Drawing results with Pillow's letters. The app uses OpenCV's."""

from collections.abc import Sequence

import numpy as np

from neutronkit.graph import Array
from neutronkit.tasks.portable.drawing import Canvas
from neutronkit.tasks.portable.results import Result


def draw(photo: Array, result: Result, names: Sequence[str] = ()) -> Array:
    """A copy of an RGB photo, with a result that is in its pixels."""
    canvas = Canvas(photo, _lettering)
    result.draw(canvas, names)
    return canvas.pixels


def _lettering(text: str, height: int) -> Array:
    from PIL import Image, ImageDraw, ImageFont

    font, text = ImageFont.load_default(height), " ".join(text.split())
    tag = Image.new("L", (round(font.getlength(text)) + 4, round(height * 1.3)))
    ImageDraw.Draw(tag).text((2, 0), text, 255, font)
    return np.asarray(tag)
