"""The sample in which a cut-out is corrected with the mouse, under synthetic events."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from tests.imaging.segmentation.test_cutout import SCENE, iou

pytest.importorskip("matplotlib")


def test_a_box_two_dabs_an_undo_and_a_file(script, monkeypatch, tmp_path):
    from matplotlib.backend_bases import KeyEvent, MouseEvent
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "samples")
    monkeypatch.chdir(tmp_path)
    canvas = FigureCanvasAgg(Figure())
    editor = script("correct_a_cutout").Editor(canvas.figure, SCENE.photo)

    def drag(button, start, end):
        canvas.draw()
        names = "button_press_event", "motion_notify_event", "button_release_event"
        for name, place in zip(names, (start, end, end), strict=True):
            at = editor.axes.transData.transform(place)
            canvas.callbacks.process(name, MouseEvent(name, canvas, *at, button))

    def press(key):
        canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", canvas, key))

    drag(1, (30, 30), (30, 30))
    assert editor.cutout is None
    drag(1, (124, 70), (15, 20))
    first = editor.cutout.mask
    drag(3, (90, 50), (100, 50))
    assert not editor.cutout.mask[50, 75:115].any()
    press("u")
    assert_array_equal(editor.cutout.mask, first)
    drag(1, (45, 72), (45, 72))
    assert editor.cutout.mask[72, 45]
    assert_array_equal(editor.shade.get_array()[..., 3] == 0, editor.cutout.mask)
    press("w")
    with Image.open("correct_a_cutout.png") as written:
        assert iou(np.asarray(written)[..., 3] > 127, SCENE.body | SCENE.arm) > 0.9
