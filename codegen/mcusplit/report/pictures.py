"""Draws what was found on the pictures."""

import base64
import io
from typing import TYPE_CHECKING

from mcusplit.device.verification.predictions import Box, Prediction
from mcusplit.device.verification.wording import found_as_text
from mcusplit.model.samples.files import read_picture

if TYPE_CHECKING:
    from PIL.Image import Image

COLOURS = ("#ffd400", "#00e5ff", "#ff6ec7", "#7cfc00", "#ff8c42", "#c9a7ff")
LEAST_SIDE_PIXELS, THUMBNAIL_PIXELS = 480, 640


def drawn(prediction: Prediction, most_pixels: int | None = None) -> "Image":
    """A small picture is enlarged, so that the words can be read."""
    from PIL import Image, ImageDraw

    assert prediction.file
    picture = Image.fromarray(read_picture(prediction.file, "RGB"))
    longest = max(picture.size)
    zoom = min(-(-LEAST_SIDE_PIXELS // longest), (most_pixels or 1e9) / longest)
    picture = picture.resize([max(round(side * zoom), 1) for side in picture.size])
    draw, font_pixels = ImageDraw.Draw(picture), max(max(picture.size) // 60, 11)
    boxes = [each for each in prediction.found if isinstance(each, Box)]
    for found in boxes[::-1] or prediction.found[:1]:
        colour, place = COLOURS[found.index % len(COLOURS)], (0.0, 0.0)
        if isinstance(found, Box):
            xs, ys = (
                sorted(zoom * x for x in ends)
                for ends in ((found.left, found.right), (found.top, found.bottom))
            )
            draw.rectangle((xs[0], ys[0], xs[1], ys[1]), outline=colour, width=font_pixels // 5)
            place = xs[0], max(ys[0] - font_pixels, 0)
        text = found_as_text(found)
        draw.rectangle(draw.textbbox(place, text, font_size=font_pixels), colour)
        draw.text(place, text, "black", font_size=font_pixels)
    return picture


def as_data_url(prediction: Prediction) -> str:
    drawn(prediction, THUMBNAIL_PIXELS).save(content := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
