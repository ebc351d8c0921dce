import io
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage import data

from dietcoke_nb import InputError, load_photo
from dietcoke_nb.data import photos

PIXELS = np.zeros((32, 48, 3), np.uint8)
PIXELS[:, :24], PIXELS[:16, 24:] = (200, 30, 30), (30, 30, 200)
UPRIGHT, GREY = Image.fromarray(PIXELS), np.asarray(Image.fromarray(PIXELS).convert("L"))


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def looks_like(source, pixels=PIXELS):
    seen = np.asarray(load_photo(source).image).astype(int)
    return seen.shape == (*pixels.shape[:2], 3) and np.abs(seen - np.atleast_3d(pixels)).mean() < 6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "AVIF", "BMP"])
def test_formats_are_told_by_content(kind, tmp_path):
    (path := tmp_path / "photo.txt").write_bytes(saved(UPRIGHT, kind))
    assert looks_like(path) and looks_like(str(path)) and looks_like(path.read_bytes())


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert looks_like(saved(UPRIGHT.transpose(Image.Transpose.ROTATE_90), kind, exif=exif.tobytes()))


def test_a_phones_heic_is_read_upright():
    assert looks_like(Path(__file__).with_name("cases") / "files" / "turned.heic")


def test_colour_modes():
    assert looks_like(saved(UPRIGHT.convert("CMYK"), "JPEG")) and looks_like(saved(UPRIGHT.quantize(), "PNG"))
    assert looks_like(saved(UPRIGHT.convert("L"), "JPEG"), GREY)
    for kind in ("PNG", "TIFF"):
        assert looks_like(saved(Image.fromarray(GREY.astype(np.uint16) * 257), kind), GREY)
    assert looks_like(saved(Image.fromarray((GREY / 255).astype(np.float32)), "TIFF"), GREY)
    assert looks_like(saved(UPRIGHT, "JPEG", icc_profile=b"broken"))


def test_transparency_is_white():
    white = np.full((8, 8), 255)
    assert looks_like(saved(Image.new("RGBA", (8, 8)), "PNG"), white) and looks_like(Image.new("LA", (8, 8)), white)
    assert looks_like(saved(Image.new("P", (8, 8)), "GIF", transparency=0), white)


def test_arrays():
    assert all(map(looks_like, [PIXELS, PIXELS / 255, PIXELS.astype(int), PIXELS.transpose(2, 0, 1)]))
    assert looks_like(GREY[..., None], GREY) and looks_like(GREY > 50, 255 * (GREY > 50))


@pytest.mark.slow
def test_a_200_megapixel_photo_loads_and_a_larger_one_is_refused(monkeypatch):
    photo = load_photo(data := saved(Image.new("L", (16320, 12240)), "JPEG"))
    assert photo.image.size == (2048, 1536) and photo.scale == 2048 / 16320
    monkeypatch.setattr(photos, "MAX_PIXELS", 10**8)
    with pytest.raises(InputError, match="the limit is 100 megapixels"):
        load_photo(data)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "empty"), (b"hello", "not a readable")]
    + [(saved(Image.effect_noise((200, 200), 50), kind)[:3000], "truncated") for kind in ("JPEG", "PNG", "GIF")],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_gives_one_line(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    status, out, err = cli("ask", tmp_path / "bad.jpg", "What is it?")
    assert (status, out, err.count("\n")) == (2, "", 1) and "bad.jpg" in err and cause in err


@pytest.mark.parametrize(
    "source", [None, 3, np.zeros(5), np.zeros((0, 3, 3)), np.full((4, 4), np.nan), -np.ones((4, 4))]
)
def test_other_things_are_refused(source):
    with pytest.raises(InputError):
        load_photo(source)


def test_a_white_drawing_on_a_transparent_ground_stays_visible():
    drawing = np.zeros((32, 48, 4), np.uint8)
    drawing[8:12] = 255
    assert looks_like(saved(Image.fromarray(drawing), "PNG"), drawing[..., 3])
    drawing[..., :3] = 0
    assert looks_like(saved(Image.fromarray(drawing), "PNG"), 255 - drawing[..., 3])


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_fewer_bits_in_a_16_bit_file_fill_the_range(bits):
    ramp = np.tile(np.linspace(0, 255, 48), (32, 1))
    deep = (ramp / 255 * (2**bits - 1)).astype(np.uint16)
    assert looks_like(saved(Image.fromarray(deep), "TIFF"), ramp) and looks_like(deep, ramp)
    tifffile.imwrite(colour := io.BytesIO(), np.dstack([deep] * 3), photometric="rgb")
    assert np.abs(np.asarray(load_photo(colour.getvalue()).image)[..., 0] - ramp).mean() < 25


def test_a_dark_photo_stays_dark():
    assert looks_like(saved(Image.fromarray(PIXELS // 16), "PNG"), PIXELS // 16)
    assert looks_like(PIXELS.astype(int) // 16, PIXELS // 16)


@pytest.mark.parametrize("name", ["coffee", "chelsea", "astronaut", "rocket", "motorcycle"])
def test_a_sample_has_scikit_images_pixels_and_a_licence(name):
    pixels = data.stereo_motorcycle()[0] if name == "motorcycle" else getattr(data, name)()
    assert np.array_equal(photos.sample_photo(name).image, pixels)
    assert f"\n{name}." in (files("dietcoke_nb") / "samples/LICENSES.txt").read_text(encoding="utf-8")
