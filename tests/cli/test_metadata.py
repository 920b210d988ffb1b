"""Outputs keep their input's resolution, colour profile and depth."""

import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from tests.cli.scenes import BOX, DISC, PHOTO, assert_refused, pixels, with_palette

FAX = (204, 98)
DEEP = PHOTO * np.uint16(256) + 7
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
LINEAR = imagecodecs.cms_profile(
    "rgb",
    whitepoint=[0.3127, 0.329, 1],
    primaries=[0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1],
    gamma=1,
)
GREY = imagecodecs.cms_profile("gray", gamma=1)
CMYK = SRGB[:16] + b"CMYK" + SRGB[20:]


def info(path):
    with Image.open(path) as image:
        return image.info


def dpi(path):
    if path.endswith(".webp"):
        exif = Image.open(path).getexif()
        return exif[282], exif[283]
    return pytest.approx([float(value) for value in info(path)["dpi"]], abs=0.02)


def copy(run, *names):
    """Take the pixels of the first of some photos through a command."""
    Image.new("L", Image.open(names[0]).size, 1).save("first.png")
    return run("montage", *names[:-1], "--strokes", "first.png", "-o", names[-1])


@pytest.mark.parametrize("output", ["o.tif", "o.png", "o.jpg", "o.bmp", "o.webp"])
@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.bmp"])
def test_resolution_passes_between_formats(run, name, output):
    Image.fromarray(PHOTO).save(name, dpi=FAX)
    assert run("binarize", name, "-o", output).err == ""
    assert dpi(output) == FAX


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    ("arguments", "profile"),
    [
        ("binarize", None),
        ("denoise --noise 0.1", None),
        (f"segment {' '.join(BOX)}", None),
        (f"segment {' '.join(BOX)} --write cutout", SRGB),
        (f"segment {' '.join(BOX)} --write overlay", SRGB),
        ("segment --strokes classes.png", None),
        ("refine --labels classes.png", None),
        ("refine --labels classes.png --write overlay", SRGB),
        ("montage a.tif --objective median", SRGB),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_command_keeps_what_describes_its_output(run, arguments, profile, suffix):
    tifffile.imwrite("a.tif", DEEP, resolution=FAX, resolutionunit="inch", iccprofile=SRGB)
    with_palette(np.uint8(1 + DISC + 2 * (np.indices(DISC.shape)[0] < 9))).save("classes.png")
    assert run(*arguments.split(), "a.tif", "-o", f"o{suffix}").status == 0
    assert dpi(f"o{suffix}") == FAX
    assert info(f"o{suffix}").get("icc_profile") == profile


def test_a_montages_labels_get_the_resolution_alone(run):
    Image.fromarray(PHOTO).save("a.png", dpi=FAX, icc_profile=SRGB)
    run("montage", "a.png", "a.png", "--objective", "median", "-o", "o.png", "--labels", "l.png")
    assert (dpi("l.png"), info("l.png").get("icc_profile")) == (FAX, None)


@pytest.mark.parametrize("orientation", [3, 6, 7])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "deep.tif"])
def test_a_quarter_turn_swaps_the_axes(run, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(DEEP[..., 0] if name == "deep.tif" else PHOTO).save(name, dpi=FAX, exif=exif)
    run("binarize", name, "-o", "o.tif")
    step = 1 if orientation == 3 else -1
    assert (pixels("o.tif").shape, dpi("o.tif")) == (DISC.shape[::step], FAX[::step])


@pytest.mark.parametrize("unit", [1, 2, 3])
def test_a_tiff_keeps_its_unit(run, unit):
    tifffile.imwrite("a.tif", PHOTO, resolution=(80, 38.5), resolutionunit=unit)
    run("binarize", "a.tif", "-o", "o.tif")
    with tifffile.TiffFile("o.tif") as tiff:
        assert (tiff.pages[0].resolution, tiff.pages[0].resolutionunit) == ((80, 38.5), unit)


def test_centimetres_in_exif_are_read(run):
    exif = Image.Exif()
    exif.update({282: 100, 283: 50, 296: 3})
    Image.fromarray(PHOTO).save("a.jpg", exif=exif)
    run("binarize", "a.jpg", "-o", "o.png")
    assert dpi("o.png") == (254, 127)


def test_a_bare_aspect_ratio_is_kept(run):
    tifffile.imwrite("a.tif", PHOTO, resolution=(2, 1), resolutionunit="none")
    for name, output in [("a.tif", "b.png"), ("b.png", "c.jpg"), ("c.jpg", "d.png")]:
        assert run("binarize", name, "-o", output).err == ""
    assert (info("c.jpg")["jfif_unit"], info("c.jpg")["jfif_density"]) == (0, (2, 1))
    assert info("d.png")["aspect"] == (2, 1)


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg"])
def test_no_resolution_is_made_up(run, name):
    exif = Image.Exif()
    exif[274] = 1
    Image.fromarray(PHOTO).save(name, exif=exif)
    for output in ("o.png", "o.bmp"):
        run("binarize", name, "-o", output)
        assert not any(info(output).get("dpi", ()))


def test_a_format_that_would_squash_the_page_warns(run):
    Image.fromarray(PHOTO).save("a.png", dpi=FAX)
    assert "not square" in run("binarize", "a.png", "-o", "o.gif").err


@pytest.mark.parametrize("output", ["o.tif", "o.png", "o.jpg", "o.webp"])
@pytest.mark.parametrize(
    ("mode", "profile", "kept"),
    [("RGB", SRGB, SRGB), ("L", GREY, GREY), ("CMYK", CMYK, None)],
    ids=["rgb", "grey", "cmyk"],
)
def test_a_profile_stays_only_on_its_own_kind_of_pixel(run, mode, profile, kept, output):
    Image.fromarray(PHOTO).convert(mode).save("a.jpg", icc_profile=profile)
    assert copy(run, "a.jpg", "a.jpg", output).status == 0
    is_widened = (mode, output) == ("L", "o.webp")
    assert info(output).get("icc_profile") == (None if is_widened else kept)


def test_a_class_map_in_its_own_colours_keeps_their_profile(run):
    with_palette(np.uint8(DISC)).save("a.png", dpi=FAX, icc_profile=SRGB)
    run("denoise", "a.png", "--labels", "-o", "o.png")
    assert (dpi("o.png"), info("o.png")["icc_profile"]) == (FAX, SRGB)


@pytest.mark.parametrize(
    ("mode", "profile", "first", "level"),
    [
        ("RGB", LINEAR, SRGB, 188),
        ("L", GREY, SRGB, 188),
        ("RGB", None, LINEAR, 55),
        ("L", None, LINEAR, 55),
    ],
    ids=["linear", "linear grey", "none", "grey with none"],
)
def test_a_montage_converts_to_the_first_profile(run, mode, profile, first, level):
    """Half of the light is 188 in sRGB, and sRGB's 128 is 55/255 of the light."""
    Image.new("RGB", (16, 16), "red").save("a.png", icc_profile=first)
    Image.new("L", (16, 16), 128).convert(mode).save("b.png", icc_profile=profile)
    Image.new("L", (16, 16), 2).save("second.png")
    assert run("montage", "a.png", "b.png", "--strokes", "second.png", "-o", "o.png").status == 0
    assert info("o.png")["icc_profile"] == first
    assert np.allclose(pixels("o.png"), level, atol=1)


def test_a_profile_that_cannot_be_converted_is_refused(run):
    Image.fromarray(PHOTO).save("a.png", icc_profile=SRGB)
    Image.fromarray(PHOTO).save("b.png", icc_profile=SRGB[:40])
    arguments = ["montage", "a.png", "b.png", "--objective", "median", "-o", "o.png"]
    assert_refused(run, arguments, "b.png has another colour profile")


@pytest.mark.parametrize(
    "arguments",
    [
        "denoise -o out/",
        "denoise --labels -o out/",
        "binarize -o out/",
        "montage a.tif --objective median -o out/a.tif",
    ],
)
def test_a_bilevel_tiff_stays_bilevel_and_compressed(run, arguments):
    Path("out").mkdir()
    Image.fromarray(np.indices(DISC.shape)[0] % 12 > 3).save("a.tif", compression="group4")
    assert run(*arguments.split(), "a.tif").status == 0
    with Image.open("out/a.tif") as image:
        assert (image.mode, image.info["compression"]) == ("1", "group4")
        assert np.array_equal(image, pixels("a.tif"))


def test_a_ppm_gets_16_bits(run):
    tifffile.imwrite("a.tif", DEEP)
    assert copy(run, "a.tif", "a.tif", "o.ppm").err == ""
    samples = struct.pack(f">{DEEP.size}H", *DEEP.flat)
    assert Path("o.ppm").read_bytes() == b"P6\n128 96\n65535\n" + samples


def test_a_format_with_less_depth_warns(run):
    tifffile.imwrite("a.tif", DEEP)
    assert "8 of the image's 16 bits" in copy(run, "a.tif", "a.tif", "o.bmp").err


@pytest.mark.parametrize("name", ["labels.png", "labels.npy"])
def test_wide_labels_are_not_merged(run, name):
    Image.fromarray(PHOTO).save("a.png")
    Image.fromarray(np.uint16(300 + DISC)).save("labels.png")
    np.save("labels.npy", 300 + DISC)
    assert_refused(run, ["refine", "a.png", "--labels", name, "-o", "o.bmp"], "only PNG and TIFF")
