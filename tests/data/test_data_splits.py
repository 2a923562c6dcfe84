import csv
import hashlib
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data import benchmarks
from polyplab.data.catalog import canonical, copies, held_out, video_of
from polyplab.data.pairs import Sample
from polyplab.data.splits import SPLITS, Split, evenly, make_split, read_split, save_split
from polyplab.errors import PolyplabError

KVASIR = [f"cj{n:a>23}" for n in range(900)]
CLINIC = [str(n) for n in range(1, 613)]


def pairs(folder, names, frames="images/{}.png", masks="masks/{}.png"):
    return [f"{folder}/{pattern.format(name)}" for name in names for pattern in (frames, masks)]


RAW = [
    *pairs("Kvasir-SEG", KVASIR + held_out("Kvasir")),
    *pairs("CVC-ClinicDB", CLINIC, "Original/{}.tif", "Ground Truth/{}.tif"),
    *pairs("CVC-ColonDB", range(1, 381), "{}.tiff", "p{}.tiff"),
]
TRAIN = pairs("TrainDataset", {*KVASIR, *CLINIC} - {*held_out("CVC-ClinicDB")}, "image/{}.png")
TEST = [
    path
    for folder in ("Kvasir", "CVC-ClinicDB", "CVC-ColonDB", "CVC-300")
    for path in pairs(f"TestDataset/{folder}", held_out(folder))
]


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    root = tmp_path_factory.mktemp("benchmarks")
    for path in [root / "raw" / n for n in RAW] + [root / "packed" / n for n in TRAIN + TEST]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return root / "raw", root / "packed"


def on_test(split):
    return [sample for samples in split.test.values() for sample in samples]


def members(split):
    parts = split.train, split.val, on_test(split)
    return [[(s.dataset, s.name, s.video) for s in part] for part in parts]


def videos(samples):
    return {sample.video for sample in samples}


def test_pranet_split(roots):
    split = make_split("pranet", roots[0])
    assert Counter(s.dataset for s in split.train) == {"Kvasir": 900, "CVC-ClinicDB": 550}
    assert [len(samples) for samples in split.test.values()] == [100, 62, 380, 60]
    assert (split.absent, split.val, split.synthetic) == (("ETIS",), [], False)
    assert videos(split.test["CVC-ClinicDB"]) <= videos(split.train)
    assert videos(split.test["CVC-300"]) < videos(split.test["CVC-ColonDB"])


@pytest.mark.parametrize("name", SPLITS)
def test_raw_sets_and_archives_give_the_same_disjoint_parts(roots, name):
    raw, packed = (make_split(name, root, 0.1) for root in roots)
    assert members(raw) == members(packed)
    everything = raw.train + raw.val + [s for s in on_test(raw) if s.dataset != "CVC-300"]
    assert len({sample.image for sample in everything}) == len(everything)
    assert len({(s.dataset, s.name) for s in everything}) == len(everything)
    assert not videos(raw.train) & videos(raw.val)
    assert len(raw.val) / len(raw.train + raw.val) == pytest.approx(0.1, abs=0.025)
    assert members(make_split(name, roots[0], 0.1, seed=1)) != members(raw)


@pytest.mark.parametrize("seed", range(3))
def test_splits_by_video_do_not_leak(roots, seed):
    frames, whole, full = (
        make_split(name, roots[0], 0.1, seed)
        for name in ("clinicdb-frames", "clinicdb-videos", "by-video")
    )
    for split in (whole, full):
        assert not videos(split.train + split.val) & videos(on_test(split))
    assert videos(frames.train) & videos(on_test(frames))
    assert list(map(len, members(frames))) == list(map(len, members(whole)))


def test_the_validation_videos_never_change(roots):
    drawn = videos(s for s in make_split("pranet", roots[0], 0.1).val if s.dataset != "Kvasir")
    assert drawn == {f"CVC-ClinicDB/video-{number}" for number in ("09", "15", "28")}


def test_the_real_split_never_changes(real_data):
    split = make_split("pranet", real_data, 0.1)
    names = " ".join(sample.name for sample in split.train + split.val)
    assert hashlib.sha256(names.encode()).hexdigest().startswith("f7292a9c5732fd90")


def test_video_boundaries_and_spellings():
    ids = [video_of("ClinicDB", name) for name in ("1", "25", "26", "612")]
    assert [video[-2:] for video in ids] == ["01", "01", "02", "29"]
    assert canonical("ETIS-LaribPolypDB") == "ETIS"
    assert canonical("kvasir_seg") == "Kvasir"
    assert canonical("mine") is None


def test_absent_is_empty_and_incomplete_is_an_error(touch):
    root = touch(*pairs("TestDataset/ETIS-LaribPolypDB", range(3, 197)))
    assert benchmarks.test_set("Kvasir", root) == []
    with pytest.raises(PolyplabError, match=r"2 of its 196 test frames \(1, 2\)"):
        benchmarks.test_set("ETIS", root)
    touch(*pairs("TestDataset/ETIS-LaribPolypDB", [1, 2]))
    assert len(benchmarks.load("ETIS", root)) == 196


def test_part_of_the_training_data_is_an_error(roots, touch):
    for root in (roots[0] / "CVC-ClinicDB", roots[1] / "TestDataset", touch(*TRAIN[:200])):
        with pytest.raises(PolyplabError, match=r"training frames.*polyplab data fetch"):
            make_split("pranet", root)


def test_the_data_root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PolyplabError, match="polyplab data fetch"):
        benchmarks.data_root(None)
    for name in ("data", "env", "given"):
        (tmp_path / name).mkdir()
    assert benchmarks.data_root(None) == tmp_path / "data"
    monkeypatch.setenv("POLYPLAB_DATA", "env")
    assert benchmarks.data_root(None) == tmp_path / "env"
    assert benchmarks.data_root("given") == tmp_path / "given"
    with pytest.raises(PolyplabError, match="polyplab data fetch"):
        make_split("pranet", "given")


def test_a_users_folder_is_split_by_video_whatever_it_is_called(touch):
    names = [f"v{video}__{frame}" for video in range(10) for frame in range(3)]
    root = touch(*pairs("mine", names), *pairs("copy", names))
    split, copy = (make_split("pranet", root / name, 0.25) for name in ("mine", "copy"))
    parts = split.train, split.val, split.test["mine"]
    assert [len(part) for part in parts] == [18, 6, 6]
    assert sum(len(videos(part)) for part in parts) == 10
    assert [s.name for s in copy.train] == [s.name for s in split.train]


def test_a_users_own_parts_are_kept(touch):
    root = touch(
        *pairs("train", ["1", "v__1"]), *pairs("Valid", ["5"]), *pairs("test", ["1", "v__2"])
    )
    split = make_split("pranet", root, 0.5)
    assert [[s[1] for s in part] for part in members(split)] == [
        ["1", "v__1"],
        ["5"],
        ["1", "v__2"],
    ]
    assert len(videos(split.train) & videos(on_test(split))) == 1


def test_one_video_cannot_be_split(touch):
    with pytest.raises(PolyplabError, match="single video"):
        make_split("pranet", touch(*pairs(".", ["v__1", "v__2"])))


@pytest.mark.parametrize("name", SPLITS)
def test_every_split_works_on_phantoms(phantom_root, tmp_path, name):
    split = make_split(name, phantom_root, 0.1)
    assert split.synthetic
    assert all(members(split))
    assert all(s.dataset == key for key, samples in split.test.items() for s in samples)
    leaks = bool(videos(split.train) & videos(on_test(split)))
    assert leaks == (name in ("pranet", "within-endoscene", "clinicdb-frames"))
    save_split(split, tmp_path / "split.csv")
    saved = read_split(tmp_path / "split.csv").groupby("part")["name"].agg(list)
    for part, samples in (("train", split.train), ("val", split.val), ("test", on_test(split))):
        assert saved[part] == [sample.name for sample in samples]


@given(st.text("=+-@'\",;\n 0é", min_size=1, max_size=6))
def test_names_stay_text_in_a_saved_split(tmp_path_factory, name):
    sample = Sample(name, name, Path(__file__), Path(__file__), name)
    split = Split("pranet", [sample], [], {name: [sample]}, ("ETIS",))
    save_split(split, path := tmp_path_factory.getbasetemp() / "split.csv")
    assert read_split(path).to_numpy().tolist()[1][:4] == ["test", name, name, name]
    with path.open(encoding="utf-8", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)


def test_evenly_rounds_to_the_nearest_item_and_never_repeats_one():
    assert evenly(range(10), 5) == [0, 2, 4, 7, 9]
    assert evenly("abcd", 1) == ["a"]
    assert evenly([], 3) == evenly("abc", 0) == []
    for size in range(2, 40):
        for count in range(2, 45):
            picks = evenly(range(size), count)
            assert picks == sorted(set(picks))
            assert (len(picks), picks[0], picks[-1]) == (min(size, count), 0, size - 1)
    with pytest.raises(PolyplabError, match="negative"):
        evenly("abc", -1)


def test_a_copy_is_a_cvc_300_frame_whose_original_is_in_the_same_pool():
    frames = [("CVC-300", "149"), ("CVC-300", "150"), ("CVC-ColonDB", "149"), ("ETIS", "149")]
    assert copies(frames) == {("CVC-300", "149")}
    assert copies([("CVC-300", "149", "one net"), ("CVC-ColonDB", "149", "another")]) == set()
