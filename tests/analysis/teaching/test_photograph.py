import io

import numpy as np
import PIL.Image
import pytest
import tifffile
from teaching_support import picture_bytes

from kayser import KayserError
from kayser.analysis.teaching import photograph
from kayser.analysis.teaching.photograph import reduce_photograph

# Dark at the top left alone, so that any turn or mirroring shows.
GREY = np.pad(np.zeros((100, 200), np.uint8), [(0, 200), (0, 200)], constant_values=255)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(photograph, "MAX_SIDE", 100)


def assert_reduced(content):
    jpeg, size = reduce_photograph(content)
    assert size == (400, 300)
    shown = np.asarray(PIL.Image.open(io.BytesIO(jpeg)).convert("L"), float)
    assert np.abs(shown - GREY[::4, ::4]).mean() < 3
    return jpeg


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "P"), ("PNG", "1"), ("TIFF", "F"), ("BMP", "L")],
)
def test_as_programs_save_it(kind, mode):
    assert_reduced(picture_bytes(PIL.Image.fromarray(GREY).convert(mode), kind))


def test_sixteen_bits_and_a_clear_background():
    assert_reduced(picture_bytes(PIL.Image.fromarray(GREY.astype(np.uint16) * 16 + 300)))
    assert_reduced(picture_bytes(PIL.Image.fromarray(np.dstack([0 * GREY] * 3 + [~GREY]))))


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_cameras_notes_are_neither_followed_nor_kept(kind):
    exif = PIL.Image.Exif()
    exif.update({274: 6, 270: "Patient Q"})  # turn it; a description
    content = picture_bytes(PIL.Image.fromarray(GREY), kind, exif=exif, comment="Patient Q")
    assert b"Patient Q" in content
    assert b"Patient Q" not in assert_reduced(content)


def test_of_a_pyramid_only_a_small_level_is_decoded_and_never_the_label(monkeypatch):
    monkeypatch.setattr(photograph, "MAX_DECODED_PIXELS", 20_000)
    with tifffile.TiffWriter(memory := io.BytesIO()) as tiff:
        for page in (GREY, GREY[::4, ::4], GREY[::10, ::10], np.zeros((100, 100), np.uint8)):
            tiff.write(page, tile=(16, 16))
    assert_reduced(memory.getvalue())
    with pytest.raises(KayserError, match=r"over the limit of 20,000 pixels\. Export a smaller"):
        reduce_photograph(picture_bytes(PIL.Image.fromarray(GREY)))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("share", [0, 0.02, 0.6])
def test_half_a_file(kind, share):
    content = picture_bytes(PIL.Image.fromarray(GREY), kind)
    with pytest.raises(KayserError, match="damaged"):
        reduce_photograph(content[: int(share * len(content))])
