"""Correct a cut-out with the mouse.

    python samples/correct_a_cutout.py [PHOTO]

Drag a box around the object. Then paint with the left button on what is missing, and with the right
button on what does not belong. The key u undoes, and w writes the cut-out.
"""

import sys
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.backend_bases import MouseButton
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from skimage.data import coffee
from skimage.util import img_as_ubyte

import latticemrf as lm
from latticemrf.io import read_image

PICTURE = "correct_a_cutout.png"


class Editor:
    """Shows a photo, dimmed outside its cut-out, and turns each drag into a correction."""

    def __init__(self, figure: Figure, photo: np.ndarray) -> None:
        self.photo, self.cutout = photo, None
        self.path: list[tuple[float, float]] = []
        self.axes = figure.add_subplot(xticks=[], yticks=[], title="Drag a box around the object")
        self.axes.imshow(photo, cmap="gray")
        self.shade = self.axes.imshow(np.zeros((*photo.shape[:2], 4), np.uint8))
        (self.trail,) = self.axes.plot([], [], "y", scalex=False, scaley=False)
        figure.canvas.mpl_connect("button_press_event", self.press)
        figure.canvas.mpl_connect("motion_notify_event", self.drag)
        figure.canvas.mpl_connect("button_release_event", self.release)
        figure.canvas.mpl_connect("key_press_event", self.key)

    def press(self, event: Any) -> None:
        is_zooming = event.canvas.widgetlock.locked()
        if event.inaxes is self.axes and not is_zooming:
            self.path = [(event.xdata, event.ydata)]

    def drag(self, event: Any) -> None:
        if self.path and event.inaxes is self.axes:
            self.path.append((event.xdata, event.ydata))
            shown = self.path
            if self.cutout is None:
                (left, top), (right, bottom) = self.path[0], self.path[-1]
                shown = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
            self.trail.set_data(*zip(*shown, strict=True))
            event.canvas.draw_idle()

    def release(self, event: Any) -> None:
        self.drag(event)
        path, self.path = self.path, []
        if not path:
            return
        if self.cutout is None:
            corners = np.rint([path[0], path[-1]])[:, ::-1].clip(
                0, np.subtract(self.photo.shape[:2], 1)
            )
            if np.ptp(corners, axis=0).min() > 1:
                self.cutout = lm.Cutout(self.photo, box=(*corners.min(0), *corners.max(0) + 1))
        elif event.button == MouseButton.LEFT:
            self.cutout.correct(foreground=self.stroke(path))
        elif event.button == MouseButton.RIGHT:
            self.cutout.correct(background=self.stroke(path))
        self.show()

    def key(self, event: Any) -> None:
        if self.cutout is None:
            return
        if event.key == "u":
            if self.cutout.n_corrections:
                self.cutout.undo()
            else:
                self.cutout = None
            self.show()
        elif event.key == "w":
            self.write()

    def stroke(self, path: list[tuple[float, float]]) -> np.ndarray:
        canvas, radius = Image.new("1", self.photo.shape[1::-1]), max(self.photo.shape) // 150 + 1
        pen = ImageDraw.Draw(canvas)
        pen.line(path, 1, 2 * radius)
        for x, y in path:
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), 1)
        return np.array(canvas)

    def show(self) -> None:
        shade = np.zeros((*self.photo.shape[:2], 4), np.uint8)
        title = "Drag a box around the object"
        if self.cutout is not None:
            shade[~self.cutout.mask, 3] = 190
            title = "Left: add. Right: remove. u: undo. w: write"
        self.shade.set_data(shade)
        self.trail.set_data([], [])
        self.axes.set_title(title)
        self.axes.figure.canvas.draw_idle()

    def write(self) -> None:
        alpha, colours = lm.matte(self.photo, self.cutout.mask, return_foreground=True)
        layers = np.dstack([img_as_ubyte(colours), img_as_ubyte(alpha)])
        Image.fromarray(layers).save(PICTURE)
        print(f"Wrote {PICTURE}")


def main() -> None:
    photo = read_image(sys.argv[1]) if sys.argv[1:] else coffee()
    editor = Editor(pyplot.figure(layout="constrained"), photo)
    pyplot.show()
    del editor  # matplotlib holds its callbacks weakly, so it had to live until now


if __name__ == "__main__":
    main()
