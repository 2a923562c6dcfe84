import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from polyplab.errors import PolyplabError
from polyplab.results import (
    DETECTION,
    compare_with,
    comparison_table,
    dice_definitions,
    dice_table,
    paper_table,
    published,
    reference,
    reference_sweep,
    summary_table,
    sweep_table,
)
from polyplab.results.shipped import PUBLISHED
from polyplab.results.tables import PAPER_TABLES
from polyplab.viz.curves import f_measure, precision_recall

PRANET, SU = "PraNet (released maps)", "Su2023 (released maps)"
RELEASED = reference("pranet-released", "su2023-released")
SCORES = RELEASED.scores


@pytest.mark.parametrize("name", sorted(path.stem for path in PUBLISHED.glob("*.csv")))
def test_published_tables_are_cited_and_on_a_unit_scale(name):
    table = published(name)
    assert set(table["kind"]) == {"published"} and table["source"].str.len().min() > 10
    sizes = ["gflops", "gmacs", "million_parameters"]
    values = table.select_dtypes("number").drop(columns=sizes, errors="ignore")
    assert not ((values <= 0.2) | (values >= 1)).any(axis=None)


def test_the_papers_tables_agree_where_they_repeat_a_row():
    first, ablation = (published(f"efanet-{n}").query("method == 'EFA-Net'") for n in (1, 5))
    assert list(first["mdice"]) == list(ablation["mdice"]) == [0.919, 0.914]
    assert published("eunet-2")["dice"].iloc[-1] == published("eunet-5")["dice"].max() == 0.924


@pytest.mark.parametrize("name", PAPER_TABLES)
def test_a_paper_table_keeps_every_published_value_in_every_format(name):
    table = paper_table(name, SCORES)
    values = published(name).filter(regex="dice|iou").to_numpy().ravel()
    for text in (table.text(), table.markdown(), table.latex(), table.html()):
        assert all(f"{value:.3f}" in text for value in values) and "nan" not in text
    assert len(paper_table(name).cells) == published(name)["method"].nunique()


def test_subsets_and_absent_sets_show_and_are_never_best():
    boosted = SCORES.assign(mdice=SCORES["mdice"].mask(SCORES["method"] == PRANET, 0.99))
    table = paper_table("eunet-4", boosted)
    row = "reference", PRANET
    assert list(table.cells.xs("mDice", axis=1, level=1).loc[row]) == ["(0.990)", "-", "0.990"]
    assert "359 of 380" in table.text() and "-: not measured" in table.text()
    assert list(table.best.xs("mDice", axis=1, level=1).loc[row]) == [False, False, True]
    assert table.latex().count(r"\textbf{0.990}") == table.markdown().count("**0.990**") == 1


def test_the_two_protocols_and_phantoms_stay_apart():
    kvasir = SCORES.query("dataset == 'Kvasir' and method == @SU")
    within = kvasir.assign(method="within", kind="yours", dataset="Kvasir (own split)", dice=0.99)
    phantom = kvasir.assign(method="toy", kind="synthetic", dataset="synthetic-seen")
    scores = kvasir.merge(within, how="outer").merge(phantom, how="outer")
    first, third = paper_table("efanet-1", scores), paper_table("eunet-3", scores)
    assert list(first.cells.drop("published").index) == [("reference", SU)]
    assert list(third.cells.drop("published").index) == [("yours", "within")]
    assert not third.best.loc["yours"].any(axis=None)
    assert "phantoms belong to no test set here: toy" in first.text()


def test_lower_is_better_for_errors():
    table = summary_table(SCORES.query("dataset == 'CVC-300'"), ["mae", *DETECTION])
    assert table.best.loc[("CVC-300", "reference", SU)].drop(["n", "if polyp-free"]).all()
    assert not table.best.loc[("CVC-300", "reference", PRANET)].any()


def test_users_text_stays_text():
    name = r"<i>a_b|$c$ 5% & \x{}"
    table = summary_table(
        SCORES.head(3).assign(expected=3, method=name, dataset=f"[{name}"), caption=name
    )
    assert table.text().count(name) == 3
    assert table.html().count("&lt;i&gt;a_b|$c$ 5% &amp;") == 3 and "<i>" not in table.html()
    assert table.markdown().count(r"\<i\>a\_b\|\$c\$ 5% \& \\x{}") == 3
    latex = r"\textless{}i\textgreater{}a\_b\textbar{}\$c\$ 5\% \& \textbackslash{}x\{\}"
    assert table.latex().count(latex) == 3 and "\n[" not in table.latex()


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (SCORES.assign(mdice=SCORES["mdice"].shift()), "missing values in mdice"),
        (SCORES.iloc[[0, 0]], "two rows"),
        (SCORES.drop(columns="mae"), "no column mae"),
        (SCORES.head(0), "no scores"),
    ],
)
def test_a_frame_that_would_give_a_wrong_table_is_refused(scores, message):
    with pytest.raises(PolyplabError, match=message):
        summary_table(scores)


def test_pooled_dice_weighs_images_by_their_size():
    scores = SCORES.head(2).assign(expected=2, tp=[90, 0], fp=0, fn=[0, 10], dice=[1.0, 0.0])
    row = dice_definitions(scores).iloc[0]
    assert (row["dice"], row["pooled_dice"]) == pytest.approx((0.5, 180 / 190))
    assert dice_table(scores).cells["pooled at 0.5", "raw"].item() == "0.947"


def test_curves_have_a_panel_per_data_set_and_name_subsets_and_beta():
    panels = {ax.get_title(): ax for ax in precision_recall(RELEASED.curves).axes}
    assert panels.keys() == set(SCORES["dataset"])
    labels = [
        " ".join(text.get_text().split()) for text in panels["CVC-ColonDB"].get_legend().texts
    ]
    assert labels == [f"{PRANET}, reference, 359 of 380", f"{SU}, reference"]

    one = RELEASED.curves.query("dataset == 'Kvasir' and method == @SU")
    figure = f_measure(one.assign(method=r"_$\x$"))
    figure.draw_without_rendering()
    mdice = SCORES.query("dataset == 'Kvasir' and method == @SU")["mdice"].mean()
    assert np.mean(figure.axes[0].lines[0].get_ydata()) == pytest.approx(mdice, abs=1e-4)
    assert "0.3" in f_measure(one, beta2=0.3).axes[0].get_ylabel()


def test_latex_has_a_row_per_method_under_each_test_sets_centred_name():
    scores = SCORES.assign(kind="yours")
    lines = summary_table(scores, "mdice miou", names={SU: "Su", "Pra*": "PraNet"}).latex()
    header = lines[lines.index(r"\toprule") : lines.index(r"\bottomrule")].splitlines()[1:]
    sets = ("Kvasir", "CVC-ClinicDB", "CVC-ColonDB", "CVC-300")
    assert header[0] == "".join(rf" & \multicolumn{{2}}{{c}}{{{name}}}" for name in sets) + r" \\"
    assert header[1] == " ".join(rf"\cmidrule(lr){{{i}-{i + 1}}}" for i in (2, 4, 6, 8))
    assert header[2] == "Method" + " & mDice & mIoU" * 4 + r" \\"
    assert [row.partition(" &")[0] for row in header[4:]] == ["Su", "PraNet"]
    assert "0.894 & 0.836 & 0.899 & 0.849 & (0.709) & (0.640) & 0.871 & 0.797" in header[5]


def test_both_usual_tables_print_two_test_sets_to_a_block():
    for table in (summary_table(SCORES), summary_table(SCORES, DETECTION[:-1])):
        headers = [line for line in table.latex().splitlines() if "cmidrule" in line]
        assert [line.count("cmidrule") for line in headers] == [2, 2]


def test_kinds_never_share_a_latex_table_in_silence():
    mixed = SCORES.assign(kind=SCORES["kind"].mask(SCORES["method"] == SU, "yours"))
    latex = paper_table("efanet-1", mixed).latex()
    order = ["{Published}", "EFA-Net &", "{Reference scores", PRANET, "{Scored here}", SU]
    assert sorted(order, key=latex.index) == order
    assert "Synthetic" in summary_table(SCORES.assign(kind="synthetic")).latex()
    assert "scored here" in summary_table(SCORES.assign(kind="yours")).html()
    assert paper_table("efanet-1").html().count("text-align: center") == 2


def test_folds_form_one_row_whether_they_are_a_column_or_methods():
    kvasir = SCORES.query("dataset == 'Kvasir' and method == @SU")
    fold = np.arange(100) % 3
    expected = [100, kvasir["mdice"].mean(), kvasir.groupby(fold)["mdice"].mean().std()]
    as_methods = kvasir.assign(method=[f"fold {each}" for each in fold], expected=34)
    for table in (
        summary_table(kvasir.assign(fold=fold)),
        summary_table(as_methods, names="fold *=Su"),
    ):
        assert list(table.frame.loc[0, ["expected", "mdice", "mdice_sd"]]) == pytest.approx(
            expected
        )
        assert "standard deviation of 3 runs" in table.text()


def test_rows_on_other_frames_of_one_data_set_do_not_compete():
    kvasir = SCORES.query("dataset == 'Kvasir' and method == @SU").assign(dataset="ward")
    first, last = kvasir.head(50).assign(expected=50), kvasir.tail(50).assign(expected=50)
    rows = [first.assign(method="a", mdice=0.5), first.assign(method="b", mdice=0.6)]
    table = summary_table(pd.concat([*rows, last.assign(method="other split", mdice=0.9)]), "mdice")
    assert list(table.best["mDice"]) == [False, True, False]
    assert "ward: the rows were not all scored on the same frames" in table.latex()
    assert "not all" not in summary_table(pd.concat(rows)).text() + summary_table(SCORES).text()


def test_runs_on_partly_different_frames_are_not_joined():
    with pytest.raises(PolyplabError, match="different frames of CVC-ColonDB"):
        summary_table(SCORES, names={"*": "Both"})


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_latex_compiles_and_with_graphicx_fits_the_page(tmp_path, packages):
    odd = SCORES.assign(method="[" + SCORES["method"] + r' "a_b" 5% \end{tabular} ü Δβ ≥ U²')
    seeds = SCORES.query("dataset == 'Kvasir'")
    tables = [
        summary_table(odd),
        summary_table(seeds, compare=SU, caption="A & B", label="tab:a_b"),
        summary_table(seeds, list(DETECTION), names={"*": "Ours"}),
        comparison_table(compare_with(seeds, SU)),
        dice_table(SCORES),
        sweep_table(reference_sweep("efanet-modules")),
        *(paper_table(name, SCORES) for name in PAPER_TABLES),
    ]
    body = "".join(table.latex() + r"\clearpage" for table in tables)
    assert '"' not in body and "\\midrule\n\\bottomrule" not in body
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "paper.tex").write_text(start + body + r"\end{document}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert (b"Overfull \\hbox" in done.stdout) == ("graphicx" not in packages)
