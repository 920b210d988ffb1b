"""`read_image` returns what a viewer shows, or refuses in one line."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from latticemrf.io import read_image

RNG = np.random.default_rng(0)
GREY = RNG.integers(256, size=(24, 40), dtype=np.uint8)
COLOUR = RNG.integers(256, size=(24, 40, 3), dtype=np.uint8)
DEEP = RNG.integers(65536, size=(24, 40, 3), dtype=np.uint16)
BITS = GREY > 127


def assert_same(image, expected):
    assert image.dtype == expected.dtype
    assert np.array_equal(image, expected)


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("a.png", GREY, {}),
        ("a.png", COLOUR, {}),
        ("a.png", BITS, {}),
        ("a.png", DEEP[..., 0], {}),
        ("a.pgm", DEEP[..., 0], {}),
        ("a.pbm", BITS, {}),
        ("a.bmp", COLOUR, {}),
        ("a.webp", COLOUR, {"lossless": True}),
        ("a.tif", BITS, {"compression": "group4"}),
        ("a.tif", COLOUR, {"compression": "tiff_lzw"}),
        ("é ü [1].TIFF", DEEP[..., 0], {"compression": "tiff_lzw"}),
        ("really a png.tif", GREY, {"format": "PNG"}),
        ("no extension", GREY, {"format": "PNG"}),
    ],
)
def test_lossless_files_come_back_exactly(tmp_path, name, pixels, options):
    Image.fromarray(pixels).save(tmp_path / name, **options)
    assert_same(read_image(tmp_path / name), pixels)


@pytest.mark.parametrize("n_colours", [1, 3])
def test_a_16_bit_png_keeps_its_depth_with_or_without_alpha(tmp_path, n_colours):
    colours = DEEP[..., :n_colours].squeeze().copy()
    (tmp_path / "a.PNG").write_bytes(imagecodecs.png_encode(colours))
    assert_same(read_image(tmp_path / "a.PNG"), colours)
    layer = np.dstack([colours, BITS * np.uint16(65535)])
    (tmp_path / "b.png").write_bytes(imagecodecs.png_encode(layer))
    colours[~BITS] = 65535
    assert_same(read_image(tmp_path / "b.png"), colours)


def test_a_16_bit_png_is_turned_upright_and_refused_if_cut_short(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / "a.png"
    Image.fromarray(DEEP[..., 0]).save(path, exif=exif)
    assert_same(read_image(path), np.rot90(DEEP[..., 0], -1))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)


@pytest.mark.parametrize("white", [65535, 4095, 256])
@pytest.mark.parametrize("plain", [False, True])
def test_a_deep_ppm_keeps_its_depth(tmp_path, white, plain):
    samples, path = DEEP.astype(int) % (white + 1), tmp_path / "a.ppm"
    body = " ".join(map(str, samples.flat)).encode() if plain else samples.astype(">u2").tobytes()
    content = b"P%d\n# a comment\n40 24\n%d\n" % (3 if plain else 6, white) + body
    path.write_bytes(content)
    assert_same(read_image(path), np.rint(samples / white * 65535).astype(np.uint16))
    path.write_bytes(content[:-600])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)


@pytest.mark.parametrize(
    ("name", "bits"), [("jpeg2k", 8), ("jpeg2k", 12), ("jpeg2k", 16), ("avif", 10), ("avif", 12)]
)
def test_other_deep_colour_keeps_its_depth(tmp_path, name, bits):
    if name == "avif" and ".avif" not in Image.registered_extensions():
        pytest.skip("this Pillow reads no AVIF")
    dtype = np.uint8 if bits == 8 else np.uint16
    samples = (DEEP >> (16 - bits)).astype(dtype)
    options = {"level": 100} if name == "avif" else {"reversible": True}
    encode = getattr(imagecodecs, f"{name}_encode")
    (tmp_path / "a").write_bytes(encode(samples, bitspersample=bits, **options))
    expected = np.rint(samples / (2**bits - 1) * np.iinfo(dtype).max).astype(dtype)
    assert_same(read_image(tmp_path / "a"), expected)


def test_a_16_bit_sgi_is_refused(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.sgi")
    assert_same(read_image(tmp_path / "a.sgi"), COLOUR)
    Image.fromarray(COLOUR).save(tmp_path / "a.sgi", bpc=2)
    with pytest.raises(ValueError, match="more than 8 bits"):
        read_image(tmp_path / "a.sgi")


def test_a_stack_in_one_page_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY] * 5), imagej=True, truncate=True)
    with pytest.raises(ValueError, match="a stack"):
        read_image(tmp_path / "a.tif")


def test_premultiplied_alpha_lies_on_white(tmp_path):
    ink, alpha = DEEP // 2, np.full(GREY.shape, 32768, np.uint16)
    stored = np.dstack([ink, alpha])
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    assert_same(read_image(tmp_path / "a.tif"), ink + 32767)


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.tif", "a.bmp"])
def test_a_palette_becomes_colours(tmp_path, name):
    palette = np.array([[250, 240, 10], [0, 0, 90]], np.uint8)
    image = Image.fromarray(BITS.astype(np.uint8))
    image.putpalette(palette.tobytes())
    image.save(tmp_path / name)
    assert_same(read_image(tmp_path / name), palette[BITS.astype(int)])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "L"), ("a.png", "P"), ("a.tif", "RGB")]
)
def test_exif_orientation_is_applied(tmp_path, name, mode, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(COLOUR).convert(mode).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file:
        shown = ImageOps.exif_transpose(Image.open(file)).convert("L" if mode == "L" else "RGB")
    assert shown.size == ((24, 40) if orientation > 4 else (40, 24))
    assert_same(read_image(tmp_path / name), np.asarray(shown))


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk_becomes_rgb(tmp_path, name):
    Image.new("CMYK", (16, 16), (255, 0, 0, 0)).save(tmp_path / name)
    assert np.allclose(read_image(tmp_path / name), [0, 255, 255], atol=2)


@pytest.mark.parametrize(
    ("stored", "options", "shown"),
    [
        (BITS, {"photometric": "miniswhite"}, ~BITS),
        (GREY, {"photometric": "miniswhite"}, ~GREY),
        (DEEP[..., 0], {"photometric": "miniswhite"}, ~DEEP[..., 0]),
        (DEEP, {"byteorder": ">", "compression": "lzw"}, DEEP),
        (DEEP, {"tile": (16, 16)}, DEEP),
        (np.moveaxis(DEEP, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}, DEEP),
        (DEEP, {"extratags": [(274, "H", 1, 6)]}, np.rot90(DEEP, -1)),
        (np.dstack([DEEP, 0 * DEEP[..., 0]]), {"photometric": "separated"}, ~DEEP),
        (np.dstack([DEEP, 0 * DEEP[..., 0]]), {"photometric": "rgb"}, DEEP | 65535),
        (GREY / 255, {}, GREY / 255),
        (GREY.view(np.int8), {}, GREY.view(np.int8)),
    ],
)
def test_tiff_variants(tmp_path, stored, options, shown):
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert_same(read_image(tmp_path / "a.tif"), shown)


@pytest.mark.parametrize("n_colours", [1, 3])
def test_black_ink_on_a_transparent_layer_lies_on_white(tmp_path, n_colours):
    Image.fromarray(np.dstack([0 * GREY] * n_colours + [GREY])).save(tmp_path / "a.png")
    assert_same(read_image(tmp_path / "a.png"), np.dstack([255 - GREY] * n_colours).squeeze())


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_a_transparent_palette_entry_is_white(tmp_path, name):
    image = Image.fromarray(BITS.astype(np.uint8))
    image.putpalette([0, 0, 0, 9, 9, 9])
    image.save(tmp_path / name, transparency=0)
    assert np.array_equal(read_image(tmp_path / name)[..., 0], np.where(BITS, 9, 255))


@pytest.mark.parametrize(
    ("name", "pixels"),
    [("a.tif", GREY), ("a.tif", DEEP[..., 0]), ("a.gif", GREY), ("a.png", GREY), ("a.webp", GREY)],
)
def test_several_pages_are_refused(tmp_path, name, pixels):
    pages = [Image.fromarray(page) for page in (pixels, ~pixels)]
    pages[0].save(tmp_path / name, save_all=True, append_images=pages[1:])
    with pytest.raises(ValueError, match="2 pages"):
        read_image(tmp_path / name)


def test_a_cameras_preview_is_no_second_page(tmp_path):
    photo = Image.fromarray(COLOUR)
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[photo.reduce(2)])
    assert read_image(tmp_path / "a.jpg").shape == COLOUR.shape


@pytest.mark.parametrize("share", [0, 0.01, 0.6])
@pytest.mark.parametrize("suffix", ["png", "jpg", "gif", "bmp", "ppm", "webp", "tif"])
def test_a_truncated_file_is_refused(tmp_path, capfd, suffix, share):
    path = tmp_path / f"a.{suffix}"
    if suffix == "tif":
        tifffile.imwrite(path, COLOUR, compression="lzw")  # its header comes first
    else:
        Image.fromarray(COLOUR).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"^cannot read .*cut short[^\n]*$"):
        read_image(path)
    assert not capfd.readouterr().err


def test_what_is_no_image_is_refused(tmp_path):
    (tmp_path / "a.png").write_text("a shopping list")
    with pytest.raises(ValueError, match="not an image"):
        read_image(tmp_path / "a.png")
    with pytest.raises(FileNotFoundError):
        read_image(tmp_path / "missing.png")
    with pytest.raises(TypeError, match="path must be"):
        read_image(3)


def _with_size(png, side):
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [25_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(_with_size(imagecodecs.png_encode(GREY), side))
    with pytest.raises(ValueError, match="more than 600 megapixels"):
        read_image(tmp_path / "a.png")


@pytest.mark.filterwarnings("error")
def test_pillows_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert_same(read_image(tmp_path / "a.png"), GREY)
    assert Image.MAX_IMAGE_PIXELS == 10


def _as_rgb(image):
    """Scale to the range 0 to 1, with three channels on white."""
    image = np.atleast_3d(image) / (1 if image.dtype == bool else np.iinfo(image.dtype).max)
    if image.shape[2] in (2, 4):
        image = 1 - (1 - image[..., :-1]) * image[..., -1:]
    return np.broadcast_to(image, (*image.shape[:2], 3))


def test_every_public_file_is_read_quietly(public_data, caplog):
    paths = [p for p in (public_data / "formats").glob("*/*.*") if p.suffix != ".README"]
    assert len(paths) > 150
    for path in paths:
        image = read_image(path)
        assert image.shape[2:] in ((), (3,))
        if path.parent.name == "pngsuite":
            assert (image.dtype == np.uint16) == path.stem.endswith("16")
    assert not caplog.records


def test_pngsuite_agrees_with_libpng(public_data):
    paths = sorted((public_data / "formats" / "pngsuite").glob("*.png"))
    errors = {
        path.name: abs(
            _as_rgb(read_image(path)) - _as_rgb(imagecodecs.png_decode(path.read_bytes()))
        )
        for path in paths
    }
    assert len(errors) > 100
    assert [name for name, error in errors.items() if error.max() > 0.01] == []


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("exif/Landscape_6.jpg", "exif/Landscape_1.jpg"),
        ("pillow/pil_sample_cmyk.jpg", "pillow/pil_sample_rgb.jpg"),
        ("pillow/hopper.gif", "pillow/hopper.png"),
        ("pillow/hopper_lzw.tif", "pillow/hopper.png"),
        ("pillow/hopper_16bit.pgm", "pillow/hopper_8bit.pgm"),
        ("pillow/hopper_1bit_plain.pbm", "pillow/hopper_1bit.pbm"),
        ("pillow/16bit.MM.deflate.tif", "pillow/16bit.cropped.tif"),
        ("pillow/tiff_16bit_RGB.tiff", "pillow/tiff_16bit_RGB_target.png"),
    ],
)
def test_public_files_look_like_their_twins(public_data, name, twin):
    first, second = (_as_rgb(read_image(public_data / "formats" / file)) for file in (name, twin))
    assert abs(first - second).mean() < 0.03


@pytest.mark.parametrize("pixels", [COLOUR, DEEP])
def test_a_thumbnail_is_no_page_and_the_name_does_not_matter(tmp_path, pixels):
    for name, kinds in (("scan.btf", (0, 1)), ("raw.dng", (1, 0))):
        with tifffile.TiffWriter(tmp_path / name) as file:
            for kind in kinds:
                file.write(pixels[::2, ::2] if kind else pixels, subfiletype=kind)
    assert_same(read_image(tmp_path / "scan.btf"), pixels)
    with pytest.raises(ValueError, match="only a preview"):
        read_image(tmp_path / "raw.dng")


@pytest.mark.parametrize(("start", "kind"), [(b"%PDF-1.4", "PDF"), (b"\0\0\0\x18ftypheic", "HEIC")])
def test_formats_that_people_try_are_named(tmp_path, start, kind):
    (tmp_path / "a").write_bytes(start + bytes(100))
    with pytest.raises(ValueError, match=f"{kind}. Save"):
        read_image(tmp_path / "a")
