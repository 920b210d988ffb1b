"""The ``demo`` command."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli.output import check_output, write_image
from latticemrf.cli.terminal import say, wants_progress

_FLIP_RATE = 0.2
_MARGIN, _CAPTION_HEIGHT, _FONT_SIZE, _PAGE_SHADE = 16, 40, 20, 235


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "latticemrf-demo.png"
    ),
) -> None:
    """Add noise to a picture, remove it again, and write the two side by side."""
    from skimage.data import horse  # slow to import, and no other command needs it

    check_output(output)
    clean = horse()
    noisy = clean ^ (np.random.default_rng(0).random(clean.shape) < _FLIP_RATE)
    restored = lm.denoise(noisy, progress=wants_progress())
    before, after = (f"{np.mean(image != clean):.1%}" for image in (noisy, restored))
    panels = {
        f"Before: {before} of pixels wrong": noisy,
        f"After: {after} of pixels wrong": restored,
    }
    write_image(output, _side_by_side(panels))
    say(f"Denoising took the wrong pixels from {before} to {after}.")
    say(f"Wrote {output.absolute()}")


def _side_by_side(panels: dict[str, NDArray[np.bool_]]) -> NDArray[np.uint8]:
    """Lay out images of one size in a row, each under its caption."""
    from PIL import Image, ImageDraw, ImageFont

    height, width = next(iter(panels.values())).shape
    size = (len(panels) * (width + _MARGIN) + _MARGIN, _CAPTION_HEIGHT + height + _MARGIN)
    page = Image.new("L", size, _PAGE_SHADE)
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(_FONT_SIZE)
    for index, (caption, image) in enumerate(panels.items()):
        left = _MARGIN + index * (width + _MARGIN)
        pen.text((left, (_CAPTION_HEIGHT - _FONT_SIZE) // 2 - 2), caption, fill=0, font=font)
        page.paste(Image.fromarray(image * np.uint8(255)), (left, _CAPTION_HEIGHT))
    return np.asarray(page)
