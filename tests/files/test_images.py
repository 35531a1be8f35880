import io
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms

from anyview.errors import InputError
from anyview.files.images import decode_image, encode_jpeg, encode_png, read_image, read_mask

ORIENTATION = 0x0112
# What a viewer does to the stored rows and columns, from the EXIF standard.
TURNS = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a),
}


def saved(image, file_format, **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, file_format, **options)
    return buffer.getvalue()


def pixels(source):
    return read_image(source).permute(1, 2, 0).numpy().astype(int)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def png(width, height, depth, colour_type, rows, extra=(), interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlaced)
    body = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(part)) + kind + part + struct.pack(">I", zlib.crc32(kind + part))
        for kind, part in [(b"IHDR", header), *extra, (b"IDAT", body), (b"IEND", b"")]
    )


def packed(samples, depth):
    bits = samples.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
    return np.packbits(bits.astype(np.uint8)).tobytes()


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("colour_type", "depth"),
    [(0, depth) for depth in (1, 2, 4, 8, 16)]
    + [(3, depth) for depth in (1, 2, 4, 8)]
    + [(kind, depth) for kind in (2, 4, 6) for depth in (8, 16)],
)
def test_every_kind_of_png_is_composited_on_white(colour_type, depth, seed):
    random = np.random.default_rng([seed, colour_type, depth])
    height, width = random.integers(1, 20, 2)
    channels = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour_type]
    samples = random.integers(0, 2**depth, (height, width, channels))
    colour, extra = samples / (2**depth - 1), []
    if colour_type == 3:
        palette = noise(2**depth, 4, seed=seed)
        extra = [(b"PLTE", palette[:, :3].tobytes()), (b"tRNS", palette[:, 3].tobytes())]
        colour = palette[samples[..., 0]] / 255
    if colour_type in (0, 2):
        extra = [(b"tRNS", packed(samples[0, 0], 16))]
        alpha = (samples != samples[0, 0]).any(2, keepdims=True)
    else:
        colour, alpha = colour[..., :-1], colour[..., -1:]
    file = png(width, height, depth, colour_type, [packed(row, depth) for row in samples], extra)
    assert abs(pixels(file) - 255 * (colour * alpha + 1 - alpha)).max() < 2


def test_an_interlaced_png_keeps_its_16_bit_transparent_colour():
    key, black = packed(np.array([0x8000, 0x4000, 0x2000]), 16), bytes(6)
    # Each of two pixels in a row has a pass of its own.
    file = png(2, 1, 16, 2, [key, black], [(b"tRNS", key)], interlaced=True)
    assert pixels(file).tolist() == [[[255, 255, 255], [0, 0, 0]]]


@pytest.mark.parametrize("orientation", TURNS)
@pytest.mark.parametrize(
    ("file_format", "options", "tolerance"),
    [
        ("PNG", {}, 0),
        ("TIFF", {}, 0),
        ("TIFF", {"compression": "tiff_lzw"}, 0),
        ("WEBP", {"lossless": True}, 0),
        ("JPEG", {"quality": 100, "subsampling": 0}, 4),
        ("HEIF", {"quality": -1, "chroma": 444}, 4),
    ],
)
def test_pictures_come_upright(file_format, options, tolerance, orientation):
    stored = noise(16, 24, 3, seed=orientation)
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    file = saved(stored, file_format, exif=exif.tobytes(), **options)
    assert abs(pixels(file) - TURNS[orientation](stored)).max() <= tolerance


def test_the_exif_samples_show_one_picture(data):
    first, *others = (pixels(path) for path in sorted(data.glob("formats/exif/*.jpg")))
    assert len(others) == 3
    assert all(abs(other - first).mean() < 5 for other in others)


def test_cmyk_inks():
    inks = Image.frombytes("CMYK", (2, 1), bytes([255, 0, 0, 0, 0, 0, 0, 255]))
    assert pixels(saved(inks, "TIFF")).tolist() == [[[0, 255, 255], [0, 0, 0]]]
    assert abs(pixels(saved(inks, "JPEG", quality=100)) - [[0, 255, 255], [0, 0, 0]]).max() < 4


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "f4"])
def test_deep_grey_tiff_is_scaled(dtype):
    grey = noise(5, 7).astype(int)
    deep = (grey / 255 if dtype == "f4" else grey * 257).astype(dtype)
    assert (pixels(saved(deep, "TIFF")) == grey[..., None]).all()


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_profiles_are_converted_to_srgb(mode):
    image = Image.fromarray(noise(9, 9, 3)).convert(mode)
    file = saved(image, "PNG", icc_profile=swapped_profile())
    assert abs(pixels(file) - np.asarray(image.convert("RGB"))[..., ::-1]).max() <= 1


def test_textures_are_read_as_stored():
    stored = noise(4, 6, 4)
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    file = saved(stored, "PNG", exif=exif, icc_profile=swapped_profile())
    assert (decode_image(file, "skin.png").permute(1, 2, 0).numpy() == stored[..., :3]).all()


def test_the_callers_image_is_left_alone():
    image = Image.fromarray(noise(4, 6, 3))
    image.getexif()[ORIENTATION] = 6
    assert read_image(image).shape == (3, 6, 4)
    assert (image.size, image.getexif()[ORIENTATION]) == ((6, 4), 6)


def test_masks_follow_brightness_or_a_cut_out():
    shape, full = noise(5, 7), np.full((5, 7), 255, np.uint8)
    for stored in (shape, np.dstack([shape, full]), np.dstack([~full, shape])):
        assert np.allclose(read_mask(saved(stored, "PNG")), shape[None] / 255)


def test_encoders_keep_fine_colour():
    image = torch.from_numpy(noise(3, 16, 24))
    assert torch.equal(read_image(encode_png(image)), image)
    assert (read_image(encode_jpeg(image, 100)).int() - image).abs().max() <= 4
    assert len(encode_jpeg(image, 30)) < len(encode_jpeg(image, 90))


def test_the_pixel_limit_is_ours_and_pillows_is_restored(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(saved(noise(9, 9), "TIFF", compression="tiff_lzw")).shape == (3, 9, 9)
    with pytest.raises(InputError, match=r"huge\.png is 20000 x 20000 .* Resize"):
        decode_image(png(20_000, 20_000, 8, 2, [b""]), "huge.png")
    assert Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize(
    ("contents", "complaint"),
    [
        (None, "Check the path"),
        (b"", "not a picture"),
        (b"a shopping list", "not a picture"),
        (saved(noise(64, 64, 3), "JPEG")[:1500], "incomplete"),
        (saved(noise(4, 4, 3), "PNG", icc_profile=b"nonsense"), "colour profile"),
    ],
    ids=["missing", "empty", "text", "truncated", "profile"],
)
def test_bad_files_are_named(tmp_path, contents, complaint):
    path = tmp_path / "holiday.jpg"
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(InputError, match=rf"holiday\.jpg.*{complaint}"):
        read_image(path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("file_format", ["PNG", "JPEG", "WEBP", "TIFF", "HEIF"])
def test_damage_gives_a_picture_or_an_input_error(file_format):
    random = np.random.default_rng(0)
    whole = saved(noise(16, 16, 3), file_format)
    refused = 0
    for trial in range(60):
        file = bytearray(whole[: random.integers(1, len(whole))] if trial % 2 else whole)
        file[random.integers(len(file))] ^= 1 << random.integers(8)
        try:
            image = read_image(bytes(file))
        except InputError:
            refused += 1
        else:
            assert (image.dtype, len(image)) == (torch.uint8, 3)
    assert refused >= 25


@pytest.mark.parametrize(
    ("dtype", "white"), [("float32", 255), ("float32", -3), ("int32", 255), ("int32", 2**31 - 1)]
)
def test_levels_with_no_known_white_are_refused_and_not_left_blank(dtype, white):
    with pytest.raises(InputError, match="which is white"):
        read_image(saved(np.linspace(0, white, 16).reshape(4, 4).astype(dtype), "TIFF"))
