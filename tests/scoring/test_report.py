"""`polyplab evaluate`: its output folder, and the options that make a paper's table."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from scoring_files import square, write_squares

from polyplab.data.io import write_png
from polyplab.results import Evaluation, evaluate

FRAMES = [f"f{number}" for number in range(12)]


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Three seeds with Dice 0.9, 0.8 and 0.7, a worse method, and one as good as their mean."""
    root = tmp_path_factory.mktemp("tree")
    write_squares(root / "data/ward/masks", FRAMES)
    for method, shift in {"s0": 1, "s1": 2, "s2": 3, "worse": 6, "equal": 2}.items():
        write_squares(root / "maps" / method / "ward", FRAMES, shift)
    return root / "maps", root / "data"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_rerun_leaves_one_evaluation_and_no_stale_plot(pair, tmp_path, cli):
    out = tmp_path / "out"
    cli(*pair, "--out", out, "--plots", "--name", "First")
    assert {path.name for path in out.glob("*.png")} == {"precision_recall.png", "f_measure.png"}
    (out / "notes.txt").write_text("mine")
    before = Evaluation.load(out).metadata[0]["sha256"]["truth"]
    write_squares(pair[0], ["1"], 5)
    printed = cli(*pair, "--out", out, "--format", "latex", "--name", "Second")
    files = contents(out)
    assert files.pop("notes.txt") == b"mine" and files["tables.tex"].decode() == printed
    assert not any(b"First" in content for content in files.values())
    assert not [name for name in files if name.endswith((".png", ".pdf"))]
    assert json.loads(files["report.json"])["inputs"]["predictions"] == str(pair[0])
    after = Evaluation.load(out).metadata[0]["sha256"]["truth"]
    assert (after["maps"] == before["maps"], after["masks"] == before["masks"]) == (False, True)


@pytest.mark.parametrize("name", ["tables.tex", "scores.csv", "f_measure.pdf", "report.json"])
@pytest.mark.parametrize("after_a_report", [False, True])
def test_a_users_own_or_edited_file_is_never_replaced(pair, tmp_path, cli, name, after_a_report):
    (out := tmp_path / "paper").mkdir()
    if after_a_report:
        cli(*pair, "--out", out)
    (out / name).write_text("my own")
    before = contents(out)
    assert f"{name} would be replaced" in cli(*pair, "--out", out)
    assert contents(out) == before


def test_a_report_of_the_first_release_is_replaced(pair, tmp_path, cli):
    out = shutil.copytree(Path(__file__).with_name("format_1") / "evaluation", tmp_path / "out")
    for name in ("summary.json", "tables.md", "tables.tex", "f_measure.png"):
        (out / name).write_text("old")
    cli(*pair, "--out", out)
    assert b"old" not in contents(out).values()


def test_a_failed_rerun_keeps_the_earlier_report(pair, tmp_path, cli):
    cli(*pair, "--out", out := tmp_path / "out")
    before = contents(out)
    assert "no scores of 'nobody'" in cli(*pair, "--out", out, "--compare", "nobody")
    assert contents(out) == before


def test_notes_on_files_are_printed_in_every_format_and_stored(pair, tmp_path, cli):
    write_squares(pair[0], ["spare"])
    for name in ("1", "2", "10"):
        write_png(pair[1] / f"{name}.png", ~square())
    for form in ("text", "markdown", "latex", "json"):
        printed = cli(*pair, "--format", form, "--out", tmp_path / "out")
        assert "spare.png" in printed and "inverted" in printed
    assert json.loads(printed)["dice"] == pytest.approx(0.8)
    assert len(Evaluation.load(tmp_path / "out").notes) == 2


def test_seeds_form_one_row_that_is_tested_against_other_maps(tree, cli):
    options = ["--rename", "s?=Ours", "--metrics", "dice,iou", "--compare", "Ours"]
    latex = cli(*tree, *options, "--caption", "5% off", "--label", "tab:a_b", "--format", "latex")
    assert r"Ours & \textbf{0.800 $\pm$ 0.100} &" in latex
    assert r"worse & 0.400$^\dagger$ &" in latex and r"equal & \textbf{0.800} &" in latex
    assert r"\caption{5\% off}" in latex and r"\label{tab:a_b}" in latex
    assert "yours" not in latex and "kind" not in latex.lower() and latex.count("{table}") == 2

    result = json.loads(cli(*tree, *options, "--json"))
    ours = result["results"][-1]
    assert (ours["method"], ours["runs"], ours["dice_sd"]) == ("Ours", 3, pytest.approx(0.1))
    tests = {test["b"]: test for test in result["comparisons"]}
    assert (tests["worse"]["significant"], tests["equal"]["significant"]) == (True, False)
    assert tests["worse"]["p_holm"] == pytest.approx(2 * tests["worse"]["p"])


def test_tests_and_intervals_keep_to_the_groups_of_the_data_folder(tree, tmp_path, cli):
    data = shutil.copytree(tree[1], tmp_path / "data")
    rows = "".join(f"{name}.png,patient{number % 3}\n" for number, name in enumerate(FRAMES))
    (data / "ward/groups.csv").write_text("image,group\n" + rows)
    tests = json.loads(cli(tree[0], data, "--compare", "worse", "--json"))["comparisons"]
    assert {(test["videos"], test["significant"]) for test in tests} == {(3, False)}


def write_run(folder, evaluation=None, **recipe):
    """As much of a run folder as `evaluate` looks at."""
    folder.mkdir()
    (folder / "split.csv").touch()
    (folder / "run.json").write_text(json.dumps({"recipe": recipe}))
    if evaluation:
        evaluation = evaluation.relabel(method=folder.name).with_metadata(run={"recipe": recipe})
        evaluation.save(folder / "test-0123")


def test_runs_without_scores_are_named_unless_they_are_later_folds(pair, tmp_path, cli):
    (runs := tmp_path / "runs").mkdir()
    write_run(runs / "scored", evaluate(*pair), fold=0)
    write_run(runs / "second-fold", fold=1)
    write_run(runs / "waiting", fold=0)
    (runs / "unfinished").mkdir()
    assert "No scores yet for unfinished, waiting;" in cli(runs)
    assert "No scores yet for waiting;" in cli(runs / "waiting")
    assert "kept in the first fold" in cli(runs / "second-fold")
    assert "holds runs, not maps" in cli(runs / "scored", pair[1])
    assert json.loads(cli(runs, "--name", "Mine", "--json"))["method"] == "Mine"


def test_a_pattern_never_joins_an_ablation_to_the_seeds(pair, tmp_path, cli):
    (runs := tmp_path / "runs").mkdir()
    write_run(runs / "net-a", evaluate(*pair), seed=0, options={})
    write_run(runs / "net-b", evaluate(*pair), seed=1, options={}, field_of_a_later_version=0)
    write_run(runs / "net-c", evaluate(*pair), seed=0, options={"scm": False})
    assert "options.scm" in (error := cli(runs, "--rename", "net-*=Net")) and "differ in" in error
    assert "Net: mean ± standard deviation of 2 runs" in cli(runs, "--rename", "net-[ab]=Net")
    assert "name them with --rename" in cli(runs, "--name", "Net")


def test_plots_have_the_rows_of_the_table(tree, tmp_path, cli, monkeypatch):
    drawn = []
    monkeypatch.setattr("polyplab.viz.curves.save_curves", lambda curves, _: drawn.append(curves))
    printed = cli(*tree, "--rename", "s?=Ours", "--out", tmp_path / "out", "--plots")
    assert drawn[0].groupby("method")["dice"].max().to_dict() == pytest.approx(
        {"Ours": 0.8, "equal": 0.8, "worse": 0.4}
    )
    assert "false alarms" in printed and "if polyp-free" not in printed


def test_the_scores_of_runs_and_of_a_reference_join_a_table(tree, tmp_path, cli):
    for seed in (0, 2):
        write_run(tmp_path / f"s{seed}", evaluate(tree[0] / f"s{seed}", tree[1]), seed=seed)
    added = ["--add", "su2023-released", "--rename", "s?=Ours"]
    rows = json.loads(cli(tmp_path, *added, "--json"))["results"]
    assert [row["kind"] for row in rows] == ["reference"] * 4 + ["yours"]
    assert [rows[-1]["dice"], rows[-1]["dice_sd"]] == pytest.approx([0.8, np.sqrt(0.02)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--rename", "Ours"], "OLD=NEW"),
        (["--rename", "x*=Ours"], "no method is named like 'x*'"),
        (["--metrics", "dice,f1"], "choose metrics from"),
        (["--label", "a}b"], "may not contain"),
        (["--compare", "net"], "no other method"),
        (["--add", "nothing"], "neither a folder with saved scores nor"),
    ],
)
def test_a_wrong_option_gets_one_clear_line(pair, cli, options, message):
    assert message in cli(*pair, *options)
