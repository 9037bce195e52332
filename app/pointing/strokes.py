"""From the strokes in a photo to its outline."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from conceptloop.app.pointing.schemas import Stroke
from conceptloop.concepts.outlines import AROUND, NOT, THING

_FINE = 4  # strokes are drawn this many times larger, then shrunk: a brush may be thinner than a pixel
_SAYS = {"loop": AROUND, "box": AROUND, "brush": THING, "not": NOT}


def draw(strokes: Sequence[Stroke], earlier: np.ndarray) -> np.ndarray:
    """Boxes and loops replace the `earlier` outline. The brushes go over either, in their order."""
    around = [stroke for stroke in strokes if _SAYS[stroke.tool] == AROUND]
    outline = np.zeros_like(earlier) if around else earlier.copy()
    for stroke in around + [stroke for stroke in strokes if _SAYS[stroke.tool] != AROUND]:
        outline[_covered(stroke, *earlier.shape)] = _SAYS[stroke.tool]
    return outline


def _covered(stroke: Stroke, height: int, width: int) -> np.ndarray:
    sheet = Image.new("L", (_FINE * width, _FINE * height))
    pen = ImageDraw.Draw(sheet)
    points = [(x * sheet.width, y * sheet.height) for x, y in stroke.points]
    if stroke.tool == "box":
        pen.rectangle([*np.min(points, 0), *np.max(points, 0)], fill=255)
    elif stroke.tool == "loop":
        pen.polygon(points * 2 if len(points) == 1 else points, fill=255)
    else:
        radius = max(stroke.radius * sheet.width, _FINE)
        pen.line(points, fill=255, width=round(2 * radius))
        for centre in points:
            pen.circle(centre, radius, fill=255)
    return np.asarray(sheet.reduce(_FINE)) > 127
