"""Users' folders as they come: each loads as meant, or is refused with the cause."""

import hashlib
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data.catalog import held_out
from polyplab.data.finder import find_datasets, walk
from polyplab.data.pairs import find_pairs
from polyplab.data.splits import make_split, read_split, save_split
from polyplab.errors import PolyplabError


def pairs(folder, names, frames="images/{}.png", masks="masks/{}.png"):
    return [f"{folder}/{pattern.format(name)}" for name in names for pattern in (frames, masks)]


def parts(root, **options):
    """The names in each part of a folder's split. The folder's own test set is called "test"."""
    split = make_split("pranet", root, **options)
    test = {"test" if name == root.name else name: part for name, part in split.test.items()}
    named = {"train": split.train, "val": split.val} | test
    return {name: [sample.name for sample in part] for name, part in named.items() if part}


def notes(root):
    return " ".join(make_split("pranet", root).notes)


def groups(root):
    found = {}
    for sample in find_pairs(root):
        found.setdefault(sample.video, []).append(sample.name)
    return list(found.values())


THREE_PARTS = {"train": ["1", "2"], "val": ["3"], "test": ["4"]}


@pytest.mark.parametrize(
    ("names", "frames", "masks"),
    [
        (("training", "validation", "testing"), "images/{}/{{}}.jpg", "masks/{}/{{}}.png"),
        (("train2017", "val2017", "test2017"), "images/{}/{{}}.jpg", "annotations/{}/{{}}.png"),
        (("Train", "Valid", "TestSet"), "all/{}/images/{{}}.jpg", "all/{}/masks/{{}}.png"),
        (("CVC_train", "CVC_val", "CVC_test"), "{}/images/{{}}.jpg", "{}/masks/{{}}.png"),
        (("train", "val", "test"), "{}_images/{{}}.jpg", "{}_masks/{{}}.png"),
        (("train", "valid", "test"), "{}/{{}}.jpg", "{}/{{}}_mask.png"),
        (("train", "validation", "test"), "{}/polyps/{{}}.png", "{}/masks/{{}}_Corrected.tif"),
    ],
)
def test_a_users_own_split_is_kept_wherever_its_folders_lie(touch, names, frames, masks):
    for name, frame_names in zip(names, THREE_PARTS.values(), strict=True):
        root = touch(*pairs(".", frame_names, frames.format(name), masks.format(name)))
    assert parts(root, validation=0.5) == THREE_PARTS
    assert notes(root) == ""


@pytest.mark.parametrize("other", ["holdout", "eval", "site2"])
@pytest.mark.parametrize(
    "layout", [("{}/images/1.png", "{}/masks/1.png"), ("images/{}/1.png", "masks/{}/1.png")]
)
def test_a_folder_beside_train_is_refused_or_named(touch, other, layout):
    root = touch(*(path.format(name) for path in layout for name in ("train", other)))
    with pytest.raises(PolyplabError, match=f"is {other} for training or for testing"):
        parts(root)
    touch(*(path.format("test") for path in layout))
    assert parts(root) == {"train": ["1"], "test": ["1"]}
    assert f"{other}/" in notes(root)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (pairs("train", "12") + pairs("train_aug", "3") + pairs("test", "4"), "train_aug could"),
        (pairs(".", "12") + pairs("test", "3"), "test but no training part"),
        ([*pairs("train", "12"), "test/images/3.png"], "test: no pairs found"),
        ([*pairs(".", "12"), "labels/1.png"], "masks could be in any of labels, masks"),
        ([*pairs(".", "12"), "ImageSets/test.txt"], "test.txt seems to list a split"),
        (["images/1.jpg", "labels/1.txt"], "polyplab data import"),
        (["train/1.jpg", "train/_annotations.coco.json"], "polyplab data import"),
        (["images/1.jpg", "annotations.xml"], "polyplab data import"),
        (["images/1.jpg", "README.txt"], "no pairs found"),
    ],
)
def test_an_unclear_folder_is_refused_with_the_cause(touch, files, cause):
    with pytest.raises(PolyplabError, match=cause):
        parts(touch(*files))


@pytest.mark.parametrize(
    "files",
    [
        pairs("development", "12") + pairs("holdout", "12"),
        pairs(".", ["dev/1", "dev/2", "Held out/1", "Held out/2"]),
        pairs(".", ["train_1", "train_2", "test_1", "test_2"]),
    ],
)
def test_frames_that_are_named_as_test_frames_are_never_redrawn(touch, files):
    with pytest.raises(PolyplabError, match="seem to be your test frames"):
        parts(touch(*files))


def test_the_data_folder_may_itself_be_called_train(touch):
    root = touch(*pairs("train/train", "1"), *pairs("train/test", "2"))
    assert parts(root / "train") == {"train": ["1"], "test": ["2"]}


def test_several_test_sets(touch):
    root = touch(*pairs("train", "12"), *pairs("test/A", "13"), *pairs("test/B", "1"))
    assert parts(root) == {"train": ["1", "2"], "A": ["1", "3"], "B": ["1"]}


def test_a_folder_for_each_patient(touch):
    root = touch(*(path for patient in "abcde" for path in pairs(f"mine/{patient}", "12")))
    assert groups(root / "mine") == [[f"{p}__1", f"{p}__2"] for p in "abcde"]
    assert [len(part) for part in parts(root / "mine").values()] == [8, 2]
    for place in ("train/a", "train/b", "test/c", "test/d"):
        touch(*pairs(f"divided/{place}", "1"))
    assert parts(root / "divided") == {"train": ["a__1", "b__1"], "test": ["c__1", "d__1"]}


def test_polypgen(touch):
    for centre in ("C1", "C2"):
        layout = f"images_{centre}/{{}}_.jpg", f"masks_{centre}/{{}}_mask.jpg"
        root = touch(*pairs(f"data_{centre}", "xy", *layout), f"data_{centre}/bbox_image/x_.jpg")
    assert groups(root / "data_C1") == [["x_"], ["y_"]]
    assert groups(root) == [[f"data_{c}__x_", f"data_{c}__y_"] for c in ("C1", "C2")]
    assert "data_C1/bbox_image/, data_C2/bbox_image/" in notes(root)


def test_sun_seg(touch):
    layout = "Frame/{}.jpg", "GT/{}.png"
    root = touch(
        *pairs("TrainDataset", ["case5_1/a", "case5_2/a", "case51/a"], *layout),
        "TrainDataset/Edge/case51/a.png",
        *pairs("TestEasyDataset/Seen", ["case7/a"], *layout),
        *pairs("TestHardDataset/Unseen", ["case8/a"], *layout),
    )
    assert list(parts(root)) == ["train", "TestEasyDataset-Seen", "TestHardDataset-Unseen"]
    assert "TrainDataset/Edge/" in notes(root)
    assert groups(root / "TrainDataset") == [["case5_1__a", "case5_2__a"], ["case51__a"]]
    assert sum(map(len, parts(root / "TrainDataset").values())) == 3


def test_nnunet(touch):
    names = [f"x_{number:04}" for number in range(5)]
    root = touch(
        *pairs(".", names, "imagesTr/{}_0000.png", "labelsTr/{}.png"), "imagesTs/y_0000.png"
    )
    assert [sample.mask.stem for sample in find_pairs(root)] == names
    assert "imagesTs/" in notes(root) and "drawn for testing" in notes(root)
    touch("labelsTs/y.png")
    assert parts(root) == {"train": [f"{name}_0000" for name in names], "test": ["y_0000"]}


def test_kaggles_clinicdb_counts_once(touch):
    for suffix in ("png", "tif"):
        layout = f"Original/{{}}.{suffix}", f"Ground Truth/{{}}.{suffix}"
        root = touch(*pairs(suffix.upper(), "123", *layout))
    assert [sample.image.name for sample in find_pairs(root)] == ["1.png", "2.png", "3.png"]
    assert "TIF/" in notes(root)


def test_roboflows_copies_stay_together(touch):
    names = [f"{frame}_jpg.rf.{copy * 32}" for frame in range(5) for copy in "ab"]
    assert groups(touch(*pairs(".", names))) == [names[i : i + 2] for i in range(0, 10, 2)]


def test_a_benchmarks_name_is_not_enough(touch):
    root = touch(*pairs("CVC-300", range(1, 301)), *pairs("kvasir", "abcde"))
    assert [len(part) for part in parts(root / "CVC-300").values()] == [240, 60]
    assert [len(part) for part in parts(root / "kvasir").values()] == [4, 1]
    touch(*pairs("ours/TrainDataset", "12"), *pairs("ours/TestDataset", "3"))
    assert parts(root / "ours") == {"train": ["1", "2"], "test": ["3"]}


def test_kvasir_alone_has_pranets_test_frames(touch):
    names = [f"cj{number:a>23}" for number in range(900)] + held_out("Kvasir")
    root = touch(*pairs("Kvasir-SEG", names), *pairs("extra/NeoPolyp-train", "12"))
    for folder in (root, root / "Kvasir-SEG"):
        found = parts(folder)
        assert (len(found["train"]), set(found["Kvasir"])) == (900, set(held_out("Kvasir")))
    assert "Only Kvasir-SEG" in notes(root) and "extra/" in notes(root)
    assert len(parts(root, folds=5)["Kvasir"]) == 200


def test_the_order_of_samples_is_that_of_finished_runs(touch):
    names = ["2", "10", "B", "fig", "zebra", "école", "a/1", "b/2", "b/10", "b/c/1"]
    found = [sample.name for sample in find_pairs(touch(*pairs(".", names)))]
    assert found == [name.replace("/", "__") for name in names]


def test_a_video_or_a_photograph_is_no_mask(touch):
    root = touch("IMG_0001.jpg", "P01.mp4", "old/inputs.json", "old/masks/1.png")
    (root / "loop").symlink_to(root)
    ((dataset,), unused) = find_datasets(root)
    assert (list(dataset.frames), dataset.masks, unused) == (
        ["IMG_0001", "P01"],
        {},
        [root / "old"],
    )
    assert walk(root).videos == [root / "P01.mp4"]
    touch("P01.jpg")
    assert not find_datasets(root, is_photo=lambda path: True)[0][0].masks


def test_a_list_of_files_is_read_like_their_folder(touch):
    files = [*pairs("a", "12"), *pairs("b", ["v/1"]), "images/3.png"]
    root = touch(*files)
    assert find_datasets(root, files=[root / name for name in files]) == find_datasets(root)


@given(
    st.sets(
        st.lists(st.sampled_from(["train", "test", "val", "a", "b"]), max_size=2).map(tuple),
        min_size=1,
        max_size=4,
    ),
    st.booleans(),
    st.sampled_from(["notes.txt", "void/1.png", "train/clip.mp4"]),
)
def test_every_file_is_used_once_or_named_and_no_part_is_redrawn(places, roles_first, stray):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        files = [
            root.joinpath(*((role, *place) if roles_first else (*place, role)), f"{frame}.png")
            for place in places
            for role in ("images", "masks")
            for frame in range(3)
        ]
        for path in [*files, root / stray]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        try:
            split = make_split("pranet", root)
        except PolyplabError as error:
            assert folder in str(error)
            return
    test = [sample for samples in split.test.values() for sample in samples]
    samples = split.train + split.val + test
    used = Counter(path for sample in samples for path in (sample.image, sample.mask))
    assert set(used.values()) == {1}
    assert all(
        s.image.as_posix().replace("/images/", "/masks/") == s.mask.as_posix() for s in samples
    )
    (note,) = [note for note in split.notes if note.startswith("Not used")]
    named = tuple(note.partition(": ")[2].removesuffix(".").split(", "))
    for path in {*files, root / stray} - used.keys():
        assert path.relative_to(root).as_posix().startswith(named)
    if {place[:1] for place in places} >= {("train",), ("test",)}:
        tops = [s.image.relative_to(root).parts[roles_first] for s in split.train]
        assert "test" not in tops and all("test" in s.image.parts[-4:] for s in test)


PATIENTS = {"1": "Zoë", "2": "Zoë", "3": "b", "4": "b", "05": "c"}


@pytest.mark.parametrize(
    ("header", "row", "encoding"),
    [
        ("image,group\n", "{}.png,{}\n", "utf-8"),
        ("Image;Group\r\n", "{};{}\r\n;\r\n", "utf-8-sig"),
        ("Patients\n\nsite,group ,image\n", 'x, {1}, "images\\{0}.PNG"\n', "cp1252"),
        ("image,group\n", "C:\\study\\images\\{}.png,{}\n", "utf-8"),
        ("image\tgroup\r", "{}\t{}\r", "utf-16"),
    ],
)
def test_groups_csv_as_spreadsheets_save_it(touch, header, row, encoding):
    root = touch(*pairs(".", PATIENTS))
    rows = (row.format(name.lstrip("0"), group) for name, group in PATIENTS.items())
    (root / "groups.csv").write_bytes((header + "".join(rows)).encode(encoding))
    assert groups(root) == [["1", "2"], ["3", "4"], ["05"]]
    assert "independent" not in notes(root) and "Not used" not in notes(root)


def test_what_groups_csv_lacks_or_has_to_spare_is_named(touch):
    root = touch(*pairs("train", "12"), *pairs("test", "1"))
    for rows, cause in [
        ("train/1,a\n2,\ntest/1,b", r"no group for 1 frame\(s\): 2.png"),
        ("train/1,a\n2,#N/A\ntest/1,b", r"no group for 1 frame\(s\): 2.png"),
        ("1,a\n2,a", "1 could be any of 2 frames"),
        ("2,a\n2.png,b", "2.png is in two groups"),
    ]:
        (root / "groups.csv").write_text(f"image,group\n{rows}")
        with pytest.raises(PolyplabError, match=cause):
            parts(root)
    (root / "groups.csv").write_text("image,group\ntrain/1,a\n2,b\n2,b\ntest/images/1.png,b\n9,c")
    assert parts(root) == {"train": ["1", "2"], "test": ["1"]}
    assert "1 row(s) have no frame: 9" in notes(root) and "outside it: b" in notes(root)


def test_a_draw_without_groups_says_so(touch):
    assert "taken as independent" in notes(touch(*pairs(".", "123")))


@given(st.lists(st.integers(1, 4), min_size=3, max_size=7), st.integers(2, 3), st.integers(0, 9))
def test_folds_test_every_frame_once_and_keep_groups_whole(sizes, folds, seed):
    with tempfile.TemporaryDirectory() as folder:
        names = [f"p{group}__{frame}" for group, size in enumerate(sizes) for frame in range(size)]
        for path in map(Path, pairs(folder, names)):
            path.parent.mkdir(exist_ok=True)
            path.touch()
        splits = [make_split("pranet", folder, 0, seed, folds, fold) for fold in range(folds)]
    tests = [split.test[Path(folder).name] for split in splits]
    assert sorted(sample.name for test in tests for sample in test) == sorted(names)
    assert max(map(len, tests)) - min(map(len, tests)) <= max(sizes)
    for split, test in zip(splits, tests, strict=True):
        assert len(split.train + test) == len(names)
        assert not {sample.video for sample in split.train} & {sample.video for sample in test}


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        (pairs(".", ["a__1", "a__2", "b__1"]), {"folds": 3}, "only 2: a, b"),
        (pairs("train", "12") + pairs("test", "3"), {"folds": 2}, "its own test part"),
        (pairs(".", "12"), {"folds": 1}, "at least 2 folds"),
        (pairs(".", "12"), {"folds": 2, "fold": 2}, "no fold 2"),
    ],
)
def test_impossible_folds_are_refused(touch, files, options, cause):
    with pytest.raises(PolyplabError, match=cause):
        parts(touch(*files), **options)


def test_a_saved_split_holds_each_frames_digest_and_an_old_one_opens(touch):
    root = touch(*pairs("train", "1"), *pairs("test", "2"))
    (root / "train/images/1.png").write_bytes(b"frame")
    save_split(make_split("pranet", root), root / "split.csv")
    digests = [hashlib.sha256(content).hexdigest() for content in (b"frame", b"")]
    assert list(read_split(root / "split.csv")["sha256"]) == digests
    (root / "split.csv").write_text('"part","dataset","name","video"\n"train","d","\'01","d/01"\n')
    assert read_split(root / "split.csv").to_numpy().tolist() == [["train", "d", "01", "d/01", ""]]
