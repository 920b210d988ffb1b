"""What a file says about its pixels: their size, and the meaning of their colours."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

X_RESOLUTION, Y_RESOLUTION, RESOLUTION_UNIT = 282, 283, 296  # the tags of TIFF and EXIF
TRANSPOSING = (5, 6, 7, 8)  # the EXIF orientations that swap the axes
METRES_PER_INCH = 0.0254


class Unit(IntEnum):
    """TIFF's units of resolution. With `NONE`, only the ratio of the two axes counts."""

    NONE = 1
    INCH = 2
    CENTIMETRE = 3


@dataclass(frozen=True)
class Resolution:
    """Pixels per `unit`, across and down."""

    x: float
    y: float
    unit: Unit = Unit.INCH

    @classmethod
    def parse(cls, x: Any, y: Any, unit: Any) -> "Resolution | None":
        """Take a file's values, or return None if they are absent, damaged or a placeholder."""
        try:
            found = cls(float(x), float(y), Unit(unit))
        except (TypeError, ValueError, ZeroDivisionError):
            return None
        is_valid = 0 < found.x < math.inf and 0 < found.y < math.inf
        return found if is_valid and found != cls(1, 1, Unit.NONE) else None

    @property
    def dpi(self) -> tuple[float, float] | None:
        """Pixels per inch, if there is a unit."""
        scale = 100 * METRES_PER_INCH if self.unit is Unit.CENTIMETRE else 1
        return None if self.unit is Unit.NONE else (self.x * scale, self.y * scale)

    def tags(self) -> dict[int, float]:
        """Return the tags of TIFF and EXIF."""
        return {X_RESOLUTION: self.x, Y_RESOLUTION: self.y, RESOLUTION_UNIT: int(self.unit)}


@dataclass(frozen=True)
class Metadata:
    """The `resolution` and the ICC `profile` that an output inherits from its input."""

    resolution: Resolution | None = None
    profile: bytes | None = None

    def upright(self, orientation: Any) -> "Metadata":
        """Swap the resolution's axes if an EXIF orientation swaps the image's."""
        old = self.resolution
        if old is None or orientation not in TRANSPOSING:
            return self
        return Metadata(Resolution(old.y, old.x, old.unit), self.profile)

    def without_profile(self) -> "Metadata":
        """Return the metadata of an output, such as a mask, whose colours are not the input's."""
        return Metadata(self.resolution)

    def profile_for(self, *, colour: bool) -> bytes | None:
        """Return the profile if it is one for RGB pixels, or without `colour` for grey ones."""
        space = b"RGB " if colour else b"GRAY"
        return self.profile if self.profile and self.profile[16:20] == space else None
