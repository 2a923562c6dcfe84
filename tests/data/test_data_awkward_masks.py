import numpy as np
import pytest
from PIL import Image

from polyplab.data.io import read_map, read_mask

DISC = np.hypot(*(np.mgrid[:200, :200] - 100)) < 40


@pytest.mark.parametrize("level", [100, 127, 128, 255])
@pytest.mark.parametrize("quality", [50, 75, 95])
def test_a_grey_mask_survives_jpeg_ringing(level, quality, tmp_path):
    Image.fromarray(DISC * np.uint8(level)).save(tmp_path / "m.jpg", quality=quality)
    assert (read_mask(tmp_path / "m.jpg") != DISC).sum() < 0.005 * DISC.sum()


def test_an_empty_opaque_mask_stays_empty_when_turned(tmp_path):
    Image.new("RGBA", (60, 60), "black").rotate(10).save(tmp_path / "m.png")
    assert not read_mask(tmp_path / "m.png").any()


def test_a_map_copied_into_every_channel_is_not_squared(tmp_path):
    grey = DISC * np.uint8(150)
    Image.fromarray(np.dstack([grey] * 4)).save(tmp_path / "m.png")
    assert np.array_equal(read_map(tmp_path / "m.png"), grey)
