"""EFA-Net's Figure 5, with frames that the user chooses."""

import numpy as np
import pytest

from polyplab.data.io import write_png
from polyplab.data.pairs import find_pairs
from polyplab.data.splits import Split
from polyplab.errors import PolyplabError
from polyplab.viz.frames import qualitative

GREYS = {"A/1": 10, "A/2": 20, "A/3": 30, "B/1": 40, "B/4": 50}  # each frame's map is one grey


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    root = tmp_path_factory.mktemp("frames")
    for key, grey in GREYS.items():
        dataset, name = key.split("/")
        write_png(root / dataset / f"images/{name}.png", np.full((32, 32, 3), 99, np.uint8))
        write_png(root / dataset / f"masks/{name}.png", np.pad(np.ones((8, 8), bool), 12))
        write_png(root / "net" / f"{key}.png", np.full((32, 32), grey, np.uint8))
    split = Split("own", [], [], {name: find_pairs(root / name, name) for name in "AB"})

    def greys(**options):
        figure = qualitative({"net": root / "net"}, split, **options)
        return [ax.images[0].get_array().max() for ax in figure.axes[2::3]]

    return greys


@pytest.mark.parametrize(
    "frames", [["B/1", "3", "A/1"], ["B/1.png", 3, "A/1"], "B/1, 3.png,A/1"], ids=str
)
def test_chosen_frames_are_drawn_in_their_order(shown, frames):
    assert shown(frames=frames) == [40, 30, 10]


def test_one_numbered_frame_as_papermill_passes_it_and_the_default(shown):
    assert shown(frames=4) == [50]
    assert shown(frames=[], rows=2) == [20, 50]


def test_maps_of_0_and_1_are_drawn_as_they_are_scored(tmp_path):
    mask = np.pad(np.ones((8, 8), np.uint8), 12)
    for folder, pixels in {"A/images": mask * 99, "A/masks": mask * 255, "net/A": mask}.items():
        write_png(tmp_path / folder / "1.png", pixels)
    split = Split("own", [], [], {"A": find_pairs(tmp_path / "A", "A")})
    assert qualitative({"net": tmp_path / "net"}, split).axes[2].images[0].get_array().max() == 255


def test_an_unknown_or_ambiguous_name_is_refused(shown):
    with pytest.raises(PolyplabError, match="choose A/1 or B/1"):
        shown(frames=["1"])
    with pytest.raises(PolyplabError, match="called 'B/44'; the most similar is B/4"):
        shown(frames=["B/44"])
