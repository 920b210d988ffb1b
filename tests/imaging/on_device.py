"""Pictures and counts for the tests that a job stays on a GPU."""

import numpy as np

import latticemrf as lm
from tests.emulator.counters import Transfers, counters
from tests.imaging import pictures

SIDE = 1024


def downloaded(job, *arguments, **options):
    """Return a job's result, and how many bytes it sent to the host. Only the stand-in counts."""
    lm.available_backends()  # so that the probe is not counted
    counters.reset()
    return job(*arguments, **options), counters.to_host.bytes


def large_transfers(monkeypatch, size):
    """Record the direction of each copy of at least `size` bytes."""
    found, add = [], Transfers.add

    def record(transfers, n_bytes):
        if n_bytes >= size:
            found.append("up" if transfers is counters.to_device else "down")
        add(transfers, n_bytes)

    monkeypatch.setattr(Transfers, "add", record)
    return found


def put(cupy, options):
    return {k: cupy.asarray(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}


def page(height, width):
    text = np.tile(pictures.grey_text(22, (128, 256)), (8, 4))[:height, :width]
    return pictures.as_bytes(60 + 0.6 * text + pictures.gaussian(text.shape, 12))


class Scene:
    """A disc and a bar on a textured ground, with strokes on each."""

    def __init__(self, height, width):
        y, x = np.mgrid[:height, :width] / [[[height]], [[width]]]
        self.disc, self.bar = np.hypot(y - 0.5, x - 0.4) < 0.25, (abs(y - 0.5) < 0.08) & (x > 0.6)
        self.bar &= ~self.disc & (x < 0.85)
        colours = np.array([[60, 110, 70], [200, 120, 60], [40, 50, 200]])
        noise = pictures.gaussian((height, width, 3), 8)
        self.photo = pictures.as_bytes(colours[self.disc + 2 * self.bar] + noise)
        self.box = [int(share * side) for share in (0.1, 0.9) for side in (height, width)]
        stripe = abs(y - 0.5) < 0.03
        self.seeds = np.zeros((height, width), np.uint8)
        for value, (left, right) in {2: (0, 0.1), 5: (0.3, 0.5), 9: (0.72, 0.78)}.items():
            self.seeds[stripe & (x >= left) & (x < right)] = value
        self.strokes = {"foreground": self.seeds == 5, "background": self.seeds == 2}
