"""``segment --boxes``, and the ways in which spreadsheets save a table."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from latticemrf.cli.boxes import Boxes
from tests.cli.scenes import DISC, PHOTO, assert_refused, pixels

HEADER = "name,top,left,bottom,right\n"
BOX, SHAPE = (16, 32, 80, 1096), (900, 1200)


@pytest.fixture
def table(tmp_path):
    def table(text, *photos):
        path = tmp_path / "boxes.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Boxes(path, list(map(Path, photos)))

    return table


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "dog,16,32,80,1096",
        "\ufeffName;Top;Left;Bottom;Right\r\ndog;16,0;32,2;79,6;1 096\r\n;;;;\r\n",
        "sep=;\nBoxes, by Ann;;\n\nRight (px);Top (px);File name;Left (px);Bottom (px);\n"
        "1096;16;dog;32;80;",
        "image\tx\ty\twidth\theight\rdog.jpg\t32\t16\t1064\t64\r",
        'id, photo, x, y, w, h, note\n1, "dog", 32, 16, 1064, 64, "big,\nbrown"\n',
        "filename,width,height,name,xmin,ymin,xmax,ymax\ndog.jpg,1200,900,pug,32.125,16,1.096e3,80",
        "file,x1,y1,x2,y2\ndog,32,16,1096,80\nfile,x1,y1,x2,y2\ndog.jpg,32,16,1096,80\nTotal,,,,",
        "name,top,left,bottom,right,note\ndog,16,32,80,1096,café".encode("cp1252"),
    ],
)
def test_every_layout_gives_the_same_box(table, text):
    assert table(text, "dog.jpg").of(Path("dog.jpg"), SHAPE) == BOX


@pytest.mark.parametrize(
    ("name", "photo"),
    [
        ("DOG.JPG", "pets/dog.jpg"),
        ("C:\\Users\\Ann\\dog.jpg", "dog.jpg"),
        ("pets/dog.v2", "dog.v2.png"),
        ("café", "cafe\u0301.jpg"),
        ("7", "007.jpg"),
        ("7.0", "007.jpg"),
        ("'007", "007.jpg"),
        ('"106,024"', "106024.jpg"),
        ("1.06024E+05", "106024.jpg"),
    ],
)
def test_a_name_finds_its_photo(table, name, photo):
    assert table(f"{HEADER}{name},16,32,80,1096", photo).of(Path(photo), SHAPE) == BOX


@pytest.mark.parametrize(
    ("names", "photos"),
    [
        (("a/1.jpg", "b/1.jpg"), ("a/1.jpg", "b/1.jpg")),
        (("7", "007"), ("7.jpg", "007.jpg")),
        (("a", "A"), ("a.jpg", "A.jpg")),
        (("a.jpg", "a.png"), ("a.jpg", "a.png")),
    ],
)
def test_like_names_go_to_the_closest_photo(table, names, photos):
    boxes = table(f"{HEADER}{names[0]},0,0,5,5\n{names[1]},0,0,9,9", *photos)
    assert boxes.of(Path(photos[0]), SHAPE) == (0, 0, 5, 5)
    assert boxes.of(Path(photos[1]), SHAPE) == (0, 0, 9, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("07,16,32,80,96", "no line that names its columns"),
        ((HEADER + "07,16,32,80,96").encode("utf-16"), "save the file as CSV UTF-8"),
        ("name,x,y,x,width,height\n", "line 1: two columns are named x"),
        (HEADER, "no boxes under its header"),
        (HEADER + "cat,16,32,80,96", "no row for 07.jpg"),
        ((HEADER + "café,16,32,80,96").encode("cp1252"), "line 2 is in another encoding"),
        (HEADER + "1.23457E+11,16,32,80,96", "rounded the name on line 2"),
        (HEADER + "7,16,32,80,96", "line 2: '7' could be 007.jpg or 07.jpg"),
        (HEADER + "07,16,32,80,96\n\n07.jpg,16,32,80,97", "lines 2 and 4 give 07.jpg different"),
        (HEADER + "07,16,32,80", "line 2: right is empty"),
        (HEADER + "07,16,#REF!,80,96", "line 2: left is '#REF!'"),
        (HEADER + "07,16,5,32,80,96", "line 2: it has more cells"),
        (HEADER + "07,16,1.024,80,1100", "could be 1024 or about 1"),
        (HEADER + "07,0.1,0.2,0.8,1", "Give it in pixels"),
        (HEADER + "07,80,32,16,96", "line 2: box .* is empty"),
        (HEADER + "07,16,32,80,1201", "line 2: box .* reaches outside"),
    ],
)
def test_a_fault_names_its_line(table, text, message):
    with pytest.raises(ValueError, match=message):
        table(text, "07.jpg", "007.jpg").of(Path("07.jpg"), SHAPE)


def test_each_photo_of_a_folder_gets_its_own_box(run):
    Path("photos").mkdir()
    for name, shift in (("a.png", 0), ("b.PNG", 28), ("c.png", 0), (".hidden.png", 0)):
        Image.fromarray(np.roll(PHOTO, shift, axis=1)).save(f"photos/{name}")
    Path("photos/boxes.csv").write_text(HEADER + "b,16,60,80,124\na,16,32,80,96\nd,1,1,9,9\n")
    arguments = ("segment", "photos", "--boxes", "photos/boxes.csv", "-o", "out")
    assert_refused(run, (*arguments, "--box", "1", "1", "9", "9"), "only one")
    result = run(*arguments)
    assert (result.status, result.err.count("\n")) == (1, 2)
    assert "no photo was given for line 4 ('d')" in result.err
    assert "no row for c.png" in result.err
    assert np.mean((pixels("out/a.png") > 0) != DISC) < 0.01
    assert np.mean((pixels("out/b.png") > 0) != np.roll(DISC, 28, axis=1)) < 0.01


def test_a_folder_with_no_images_is_refused(run):
    Path("photos").mkdir()
    assert_refused(run, ("binarize", "photos", "-o", "out"), "no images")
