"""Size classes, the failure rule and boundary contrast, against cases with a known answer."""

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyplab.data import benchmarks
from polyplab.errors import PolyplabError
from polyplab.metrics import score_image
from polyplab.metrics.contrast import boundary_contrast
from polyplab.metrics.image import threshold_scores
from polyplab.results import failures, reference, scale
from polyplab.viz import scale as scale_plots
from polyplab.viz.style import png


def discs(*circles):
    y, x = np.mgrid[:200, :200]
    return sum((np.hypot(x - a, y - b) < r for a, b, r in circles), np.zeros((200, 200))) > 0


def made_up(area, mdice, **columns):
    names = [str(i) for i in range(len(area))]
    labels = {"method": "m", "kind": "synthetic", "dataset": "d", "image": names, "video": names}
    return pd.DataFrame(labels | {"expected": len(area), "area": area, "mdice": mdice} | columns)


@pytest.fixture(scope="module")
def released():
    return reference("pranet-released", "su2023-released").scores


def test_the_limits_themselves_are_medium():
    classes = scale.size_class(np.array([0, 0.0249, 0.025, 0.2, 0.2001]))
    assert list(classes) == ["no polyp", "small", "medium", "medium", "large"]
    with pytest.raises(PolyplabError, match="two rising shares"):
        scale.size_class(0.1, (2.5, 20))


def test_the_pool_counts_cvc_300_once_and_gives_all_methods_the_same_frames(released):
    def counts(rows, **options):
        return list(scale.pool(rows, **options).groupby("method").size())

    assert counts(released) == [521, 521]  # 100 + 62 + 380, less the 21 that PraNet lacks
    assert counts(released, paper=True) == [581, 581]
    assert counts(released, common=False) == [521, 542]
    assert counts(released.query("dataset != 'CVC-ColonDB'")) == [222, 222]
    with pytest.raises(PolyplabError, match="phantoms and real frames"):
        scale.pool(pd.concat([released, made_up([0.1], [1])]).fillna(0))
    with pytest.raises(PolyplabError, match="share no frame"):
        scale.pool(released.assign(image=released["image"] + released["method"]))


def test_class_means_leave_out_empty_frames_and_follow_the_limits():
    scores = made_up([0, 0.01, 0.02, 0.1, 0.5], [0, 0.2, 0.4, 0.9, 0.7])
    sizes = scale.by_size(scores, ["mdice"])
    assert sizes["mean"].tolist() == pytest.approx([0.3, 0.9, 0.7])
    assert sizes["share"].tolist() == [0.5, 0.25, 0.25]
    assert list(scale.size_table(sizes).cells["mDice"])[:2] == ["0.300 (0.20 to 0.40)", "0.900"]
    moved = scale.by_size(scores, ["mdice"], (0.015, 0.6))
    assert moved[["size", "n"]].to_numpy().tolist() == [["small", 1], ["medium", 3]]


def test_the_running_mean_follows_a_known_curve_and_counts_videos():
    x = np.linspace(-6, -1, 400)
    scores = made_up(np.exp(x), 1 + x / 10 + np.tile([-0.06, -0.02, 0.02, 0.06], 100))
    along = "mdice", "area", 0.35
    curve = scale.running_mean(scores, *along)
    assert np.allclose(curve["mean"], 1 + np.log(curve["area"]) / 10, atol=0.03)
    assert (curve["low"] < curve["mean"]).all() and (curve["mean"] < curve["high"]).all()
    four = scale.running_mean(scores.assign(video=np.tile(list("abcd"), 100)), *along)
    assert (four["high"] - four["low"]).median() > 1.5 * (curve["high"] - curve["low"]).median()
    assert scale.running_mean(scores.assign(video="one"), *along)["low"].isna().all()


POLYP = (70, 100, 40)


@pytest.mark.parametrize(
    ("truth", "marked", "kind"),
    [
        ([POLYP], [POLYP], "good"),
        ([], [], "good"),
        ([POLYP], [], "missed"),
        ([POLYP], [(170, 30, 20)], "missed"),
        ([POLYP], [(70, 100, 25)], "partly found"),
        ([POLYP, (170, 30, 15)], [POLYP], "partly found"),
        ([POLYP, (124, 100, 13)], [POLYP, (124, 100, 15)], "good"),  # both, as one region
        ([POLYP], [(70, 100, 60)], "over-segmented"),
        ([(100, 100, 10)], [(100, 100, 80)], "over-segmented"),
        ([POLYP], [POLYP, (170, 30, 10)], "false alarm"),
        ([], [POLYP], "false alarm"),
        ([POLYP], [(70, 100, 45)], "poor boundary"),
    ],
)
def test_the_failure_rule(truth, marked, kind):
    assert failures.failure(score_image(discs(*marked) * 1.0, discs(*truth))) == kind


circles = st.lists(st.tuples(*[st.integers(0, 200)] * 2, st.integers(1, 90)), max_size=3)


@given(circles, circles)
def test_a_good_frame_is_empty_or_has_a_high_dice(truth, marked):
    pair = discs(*marked) * 1.0, discs(*truth)
    scores = threshold_scores(*pair)
    assert scores.items() <= score_image(*pair).items()
    if failures.failure(scores) == "good":
        assert not scores["false_alarms"] and (scores["dice"] >= 0.8 or not scores["area"])


def test_ranked_names_every_frame_and_puts_the_worst_first(released):
    rows = failures.ranked(released)
    assert len(rows) == len(released) and rows["dice"].is_monotonic_increasing
    assert set(rows["failure"]) == {*failures.FAILURES, "good"}


def test_contrast_is_the_colour_step_falls_with_blur_and_ignores_resolution():
    mask, colours = discs((100, 100, 50)), np.uint8([[[200, 120, 100], [180, 70, 60]]])
    image = colours[0][mask * 1]
    step = np.linalg.norm(np.diff(cv2.cvtColor(colours / np.float32(255), cv2.COLOR_RGB2Lab)[0].T))
    sharp = boundary_contrast(image, mask)
    assert sharp == pytest.approx(step, rel=0.12)
    blurred = cv2.GaussianBlur(image, (0, 0), 5)
    assert boundary_contrast(blurred, mask) < sharp / 2
    larger = (array.repeat(4, 0).repeat(4, 1) for array in (blurred, mask))
    assert boundary_contrast(*larger) == pytest.approx(boundary_contrast(blurred, mask), rel=0.1)
    assert np.isnan([boundary_contrast(image, discs()), boundary_contrast(image, ~discs())]).all()
    assert np.isnan(boundary_contrast(image * mask[..., None], mask))  # only the black surround


def test_difficulty_separates_traits_that_go_together():
    rng = np.random.default_rng(0)
    area = rng.choice([0.01, 0.1, 0.3], 600)
    contrast = rng.uniform(1, 10, 600) / np.where(area < 0.025, 3, 1)  # small ones are faint
    scores = made_up(area, 0.9 - 0.3 * (area < 0.025) + rng.normal(0, 0.02, 600))
    traits = scores.assign(small=area < 0.025, large=area > 0.2, **{"faint boundary": contrast < 3})
    assert traits.groupby("faint boundary")["mdice"].mean().diff().iloc[1] < -0.1
    effects = failures.difficulty(traits)
    assert effects["effect"].tolist() == pytest.approx([-0.3, 0, 0], abs=0.01)
    assert effects["significant"].tolist() == [True, False, False]
    assert failures.difficulty(traits[~traits["large"]])["effect"].isna().tolist() == [0, 1, 0]


def test_the_shipped_contrast_is_what_the_real_frames_give(real_data):
    samples = benchmarks.test_set("CVC-ClinicDB", real_data)[::4]
    measured = failures.measure_contrast({"CVC-ClinicDB": samples})
    both = measured.merge(pd.read_csv(failures.CONTRAST_FILE, dtype={"image": str}), on=scale.FRAME)
    assert len(both) == 16
    assert np.allclose(both["contrast_x"], both["contrast_y"], atol=0.05)


def test_a_method_name_stays_text_in_the_figures(released):
    pooled = scale.pool(released.head(60)).assign(method=r"_$\bad$")
    classes, curve = scale_plots.size_classes(scale.by_size(pooled)), scale_plots.trend(pooled)
    assert classes.legends[0].texts[0].get_text() == r"_\$\bad\$, reference"
    assert curve.axes[0].get_title() == r"_\$\bad\$, reference"
    assert png(classes).startswith(b"\x89PNG") and png(curve).startswith(b"\x89PNG")


def test_the_figure_of_the_classes_shows_their_means_and_counts():
    scores = made_up([0.01, 0.02, 0.5], [0.2, 0.4, 0.7])
    (ax,) = scale_plots.size_classes(scale.by_size(scores, ["mdice"])).axes
    assert ax.lines[0].get_xydata().ravel().tolist() == pytest.approx([0, 0.3, 2, 0.7])
    assert [label.get_text().split()[1] for label in ax.get_xticklabels()] == ["2", "0", "1"]
