"""The manual: its examples run, and its links lead somewhere."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from polyplab.reproduce import copy_notebooks

ROOT = Path(__file__).parents[2]
EXTENDING = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", EXTENDING, re.S)


def python(*arguments, cwd):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def shell(fragment, folder):
    """Run the one shell example that has this fragment, with training cut to one small epoch."""
    (example,) = [block for block in examples("sh") if fragment in block]
    for line in example.splitlines():
        program, *arguments = shlex.split(line)
        if program == "cp":
            shutil.copy(*(folder / name for name in arguments))
            continue
        short = ["--set=epochs=1", "--set=size=64"] if arguments[0] == "train" else []
        printed = python("-m", program, *arguments, *short, cwd=folder)
    return printed


@pytest.fixture(scope="module")
def folder(own_data, tmp_path_factory):
    """A working folder with every file that the examples name."""
    root = tmp_path_factory.mktemp("work")
    shutil.copytree(own_data, root / "my_data")
    shutil.copytree(own_data / "test/masks", root / "others/PraNet/my_data")
    shutil.copytree(own_data / "train/images", root / "frames")
    images = [{"id": n, "file_name": f"{n}.png", "width": 80, "height": 64} for n in range(17)]
    triangle = {"category_id": 1, "segmentation": [[9, 9, 40, 9, 40, 40]]}
    shapes = [triangle | {"id": n, "image_id": n} for n in range(17)]
    labels = {"images": images, "annotations": shapes, "categories": [{"id": 1, "name": "polyp"}]}
    (root / "labels.json").write_text(json.dumps(labels))
    rows = [f"{n}.png,patient {n // 2}" for n in range(17)]
    (root / "groups.csv").write_text("\n".join(["image,group", *rows]))
    for block in examples("python"):
        if file := re.match(r"# (\w+\.py)", block):
            (root / file[1]).write_text(block)
    return root


def test_the_python_examples_run_and_every_notebook_reuses_their_run(folder):
    script = "\n".join(block for block in examples("python") if not block.startswith("#"))
    assert "MyNet (quick" in python("-c", script, cwd=folder)
    out = folder / "outputs/quick"
    latex = (out / "tables/my_table.tex").read_text()
    assert all(part in latex for part in ("Ours", r"\pm", "tab:ours", "PraNet"))
    assert (out / "figures/my_figure.pdf").is_file()
    assert b"loss" in next(folder.glob("logs/events.*")).read_bytes()

    # Chapter 02 trains two networks only to draw them, which here need not look good.
    copy_notebooks(folder / "notebooks")
    chapter = folder / "notebooks/02_networks.ipynb"
    chapter.write_bytes(re.sub(rb'(min_steps\\": )\d+', rb"\g<1>1", chapter.read_bytes()))

    shell("reproduce", folder)
    assert len(list(out.glob("runs/*"))) == 3 + 4  # three seeds, and chapter 09's augmentations
    assert "MyNet (quick" in (out / "tables/05_summary.tex").read_text()
    assert len(list(out.glob("notebooks/*.ipynb"))) == len(list(ROOT.glob("notebooks/*.ipynb")))


def test_the_own_loss_example(folder):
    shell("tversky", folder)
    (record,) = folder.glob("outputs/demo/runs/efanet-*/run.json")
    loss = json.loads(record.read_text())["recipe"]["loss"]
    assert (loss["terms"], loss["weights"]) == (["bce", "my_loss:tversky"], [1, 2])


def test_the_fine_tuning_example(folder):
    assert "before polyplab_fast" in shell("start=", folder)


def test_the_example_from_annotations_to_folds(folder):
    assert "5 folds" in shell("--folds", folder)


@pytest.mark.parametrize(
    "page", PAGES + sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda p: p.name
)
def test_every_link_leads_to_a_file_and_a_heading(page):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\(([\w./-]+\.\w+)?(?:#([\w-]+))?\)", text)
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path}#{anchor}"
