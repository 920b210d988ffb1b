"""The ``demo`` command."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import latticemrf as lm
from latticemrf.cli.options import OverwriteOption
from latticemrf.cli.output import Target, check_output, write_image
from latticemrf.cli.terminal import say, wants_progress
from latticemrf.io.raster import Raster

_DEFAULT_OUTPUT = Path("latticemrf-demo.png")
_TEXT = """Speckle comes in
clumps, and no
options were needed
to clean this page."""
_SIZE, _TEXT_SIZE = (440, 250), 44
# The noise is a scanner's grain: this blur in pixels, and this share of the contrast.
_GRAIN_WIDTH, _GRAIN_STRENGTH = 0.8, 0.3
_MARGIN, _CAPTION_HEIGHT, _FONT_SIZE, _PAGE_SHADE = 16, 40, 18, 235


def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="The file to write.", show_default=str(_DEFAULT_OUTPUT)
        ),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Speckle some text, clean it, and write the result beside a median filter's."""
    from scipy import ndimage  # slow to import, and `--help` does not need it

    target = Target(output) if output else Target(_DEFAULT_OUTPUT, overwrite)
    check_output(target)
    clean = _printed_text()
    white_noise = np.random.default_rng(0).normal(size=clean.shape)
    grain = ndimage.gaussian_filter(white_noise, _GRAIN_WIDTH, mode="wrap")
    noisy = clean + _GRAIN_STRENGTH * grain / grain.std() > 0.5
    medians = (ndimage.median_filter(noisy, size) for size in (3, 5, 7))
    images = {
        "Before": noisy,
        "Best median filter": min(medians, key=lambda image: np.sum(image != clean)),
        "latticemrf": lm.denoise(noisy, progress=wants_progress()),
    }
    errors = {name: f"{np.mean(image != clean):.1%}" for name, image in images.items()}
    panels = {f"{name}: {errors[name]} of pixels wrong": image for name, image in images.items()}
    write_image(target, Raster(_side_by_side(panels)))
    before, median, after = errors.values()
    say(f"Denoising took the wrong pixels from {before} to {after}. A median filter left {median}.")
    say(f"Wrote {target.path.absolute()}")


def _printed_text() -> NDArray[np.bool_]:
    from PIL import Image, ImageDraw, ImageFont

    page, font = Image.new("L", _SIZE, 255), ImageFont.load_default(_TEXT_SIZE)
    ImageDraw.Draw(page).multiline_text((12, 12), _TEXT, 0, font, spacing=10)
    return np.asarray(page) > 127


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
