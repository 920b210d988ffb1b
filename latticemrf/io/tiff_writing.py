"""Write TIFF pages, each with its own depth, compression, resolution and profile."""

from io import BytesIO
from typing import BinaryIO

import numpy as np
import tifffile
from PIL.TiffImagePlugin import AppendingTiffWriter

from latticemrf.io.raster import Raster


def encode_tiff(page: Raster) -> bytes:
    """Return a TIFF of one page: Group 4 if it is bool, and otherwise Deflate."""
    page = page.storable()
    content, resolution = BytesIO(), page.metadata.resolution
    # Only Pillow writes Group 4, and only tifffile colour of more than 8 bits.
    if page.palette is not None or page.pixels.dtype in (np.bool_, np.uint8):
        image = page.to_pillow()
        image.save(
            content,
            "TIFF",
            compression="group4" if image.mode == "1" else "tiff_adobe_deflate",
            tiffinfo=resolution.tags() if resolution else {},
            icc_profile=page.profile,
        )
        return content.getvalue()
    n_channels = 1 if page.pixels.ndim == 2 else page.pixels.shape[2]
    tifffile.imwrite(
        content,
        page.pixels,
        photometric="rgb" if n_channels > 2 else "minisblack",
        planarconfig="contig" if n_channels > 1 else None,
        extrasamples=["unassalpha"] if n_channels in (2, 4) else None,
        compression="zlib",
        resolution=(resolution.x, resolution.y) if resolution else None,
        resolutionunit=int(resolution.unit) if resolution else None,
        iccprofile=page.profile,
        metadata=None,
    )
    return content.getvalue()


def append_page(file: BinaryIO, page: Raster) -> None:
    """Add a page to a TIFF, or to an empty file, that is open for reading and writing."""
    file.seek(0)
    writer = AppendingTiffWriter(file)
    writer.write(encode_tiff(page))
    writer.newFrame()
    file.flush()
