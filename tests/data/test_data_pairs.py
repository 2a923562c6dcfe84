import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data.finder import walk
from polyplab.data.names import match
from polyplab.data.pairs import find_masks, find_pairs
from polyplab.errors import PolyplabError


def files(*names):
    return {name: Path(f"{name}.png") for name in names}


def test_listing_is_in_natural_order_without_litter(touch):
    root = touch("10.PNG", "2.jpeg", "a.b.tif", "._2.png", ".DS_Store", "Thumbs.db", "sub/1.png")
    assert [path.stem for path in walk(root).images] == ["2", "10", "a.b", "1"]
    assert walk(root).others == []


def test_two_files_with_one_stem_are_named(touch):
    with pytest.raises(PolyplabError, match=r"1\.jpg and .*1\.png"):
        find_masks(touch("1.png", "1.jpg"))


@pytest.mark.parametrize(
    ("wanted", "offered"),
    [
        ("7", "p7"),
        ("7", "007"),
        ("7", "7_mask"),
        ("7", "7mask"),
        ("7", "7.jpg"),
        ("7", "7.jpg_GT"),
        ("7_gt", "pred-7"),
        ("image7", "mask7"),
        ("frame001", "frame1"),
        ("frame_001", "mask_1"),
        ("case007", "case7"),
        ("x_", "x_mask"),
        ("Case A", "case_a-Segmentation"),
        ("v1__img_3", "v1__mask_3"),
        ("pólipo", unicodedata.normalize("NFD", "PÓLIPO")),
    ],
)
def test_names_match_across_affixes_case_and_unicode_form(wanted, offered):
    assert match([wanted, "other"], files(offered, "spare")) == {wanted: Path(f"{offered}.png")}


@pytest.mark.parametrize(
    ("wanted", "offered"),
    [("1", "10"), ("1", "cp1"), ("1_1", "11"), ("1", "1 copy"), ("ment", "segment"), ("a", "b")],
)
def test_different_names_do_not_match(wanted, offered):
    assert match([wanted], files(offered)) == {}


@pytest.mark.parametrize(
    ("wanted", "offered"),
    [(["1"], ["1_gt", "1_pred"]), (["1"], ["1", "1_pred"]), (["1", "01"], ["p1"])],
)
def test_ambiguity_is_an_error(wanted, offered):
    with pytest.raises(PolyplabError, match=offered[-1]):
        match(wanted, files(*offered))


@given(st.sets(st.text("p01aA_", min_size=1, max_size=4), max_size=8), st.data())
def test_files_under_their_exact_names_always_match_and_are_never_lent(names, data):
    present = [name for name in sorted(names) if data.draw(st.booleans())]
    assert match(names, files(*present)) == files(*present)


@pytest.mark.parametrize(
    ("image", "mask", "extra"),
    [
        ("images/1.jpg", "masks/1.png", "__MACOSX/masks/1.png"),
        ("image/1.png", "Masks/1_mask.png", "overlays/1.png"),
        ("Original/1.tif", "Ground Truth/1.tif", "README.txt"),
        ("images/1.png", "masks/1.png", "images_gt/1.png"),
        ("1.tiff", "p1.tiff", "cp1.tiff"),
        ("1.jpg", "1_mask.png", "desktop.ini"),
        ("1.jpg", "gt/1.png", "annotations/1.json"),
        ("train/train/1.jpeg", "train_gt/train_gt/1.jpeg", "test/test/2.jpeg"),
        ("ETIS-LaribPolypDB/1.tif", "Ground Truth/p1.tif", ".DS_Store"),
        ("wrapper/images/1.png", "wrapper/masks/1.png", "wrapper/masks/.ipynb_checkpoints/1.png"),
    ],
)
def test_known_layouts(touch, image, mask, extra):
    root = touch(image, mask, extra)
    (sample,) = find_pairs(root, "mine")
    assert (sample.name, sample.image, sample.mask) == ("1", root / image, root / mask)
    assert find_masks(root) == {"1": root / mask}
    (root / image).unlink()
    assert find_masks(root) == {"1": root / mask}


def test_unpaired_files_are_counted_and_named(touch):
    root = touch("images/1.png", "images/2.png", "images/3.png", "masks/1.png", "masks/9.png")
    with pytest.raises(PolyplabError, match=r"2 frame.*2\.png, 3\.png.*1 mask.*9\.png"):
        find_pairs(root)


def test_videos_come_from_subfolders_or_names(touch):
    names = ["a/1", "a/2", "b__1", "b__2", "a", "still"]
    root = touch(*(f"{kind}/{name}.png" for kind in ("images", "masks") for name in names))
    video = {sample.name: sample.video for sample in find_pairs(root)}
    assert video["a__1"] == video["a__2"] != video["b__1"] == video["b__2"]
    assert len(set(video.values())) == 4
    assert find_masks(root / "masks").keys() == video.keys()


@pytest.mark.parametrize(
    "names",
    [(), ("images/1.png",), ("masks/1.png", "labels/1.png")],
)
@pytest.mark.parametrize("find", [find_masks, find_pairs])
def test_an_empty_or_unclear_folder_is_named(touch, find, names):
    root = touch(*names)
    with pytest.raises(PolyplabError, match=root.name):
        find(root)


def test_what_scoring_needs_imports_no_heavy_library():
    code = "import sys, polyplab.data.io, polyplab.data.benchmarks; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "pandas", "scipy", "tifffile"} & set(modules)
