"""The scores against two outside witnesses: the published values and PySODMetrics."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from polyplab.data import benchmarks
from polyplab.data.io import read_map, read_mask
from polyplab.errors import PolyplabError
from polyplab.metrics import benchmark_scores
from polyplab.results import evaluate, reference, summarise

BENCHMARK = ["mdice", "miou", "weighted_f", "s_measure", "mean_e", "mae"]

PUBLISHED = {
    ("Su2023", "Kvasir"): (100, 0.913, 0.863, 0.907, 0.926, 0.957, 0.025),
    ("Su2023", "CVC-ClinicDB"): (62, 0.923, 0.873, 0.916, 0.949, 0.974, 0.008),
    ("Su2023", "CVC-ColonDB"): (380, 0.785, 0.710, 0.774, 0.857, 0.894, 0.036),
    ("Su2023", "CVC-300"): (60, 0.909, 0.844, 0.894, 0.942, 0.978, 0.005),
    ("PraNet", "CVC-ClinicDB"): (62, 0.899, 0.849, 0.896, 0.936, 0.963, 0.009),
    ("PraNet", "CVC-300"): (60, 0.871, 0.797, 0.843, 0.925, 0.950, 0.010),
    ("PraNet", "CVC-ColonDB"): (359, 0.709),
}


@pytest.fixture(scope="module")
def shipped():
    scores = reference("pranet-released", "su2023-released").scores
    return scores.assign(method=scores["method"].str.removesuffix(" (released maps)"))


@pytest.fixture
def sod():
    return pytest.importorskip("py_sod_metrics")


def by_pysodmetrics(sod, prediction, mask):
    handlers = {"dice": sod.DICEHandler(True, False), "iou": sod.IOUHandler(True, False)}
    results = {}
    for metric in (
        *(sod.FmeasureV2(handlers), sod.WeightedFmeasure()),
        *(sod.Smeasure(), sod.Emeasure(), sod.MAE()),
    ):
        metric.step(prediction, mask * np.uint8(255))
        results |= metric.get_results()
    mdice, miou = (results[name]["dynamic"].mean() for name in handlers)
    values = (
        mdice,
        miou,
        results["wfm"],
        results["sm"],
        results["em"]["curve"].mean(),
        results["mae"],
    )
    return dict(zip(BENCHMARK, values, strict=True))


def test_the_shipped_scores_reproduce_the_published_values(shipped):
    summary = summarise(shipped).set_index(["method", "dataset"])[["n", *BENCHMARK]]
    for key, expected in PUBLISHED.items():
        assert tuple(summary.loc[key])[: len(expected)] == pytest.approx(expected, abs=0.002), key


def test_the_released_maps_reproduce_the_shipped_scores(real_data, shipped):
    scores = evaluate(real_data / "predictions", real_data, kind="reference", subset=True).scores
    pd.testing.assert_frame_equal(scores, shipped, atol=1e-5)


def test_pranets_missing_colondb_maps_are_counted_and_named(real_data):
    with pytest.raises(PolyplabError, match=r"21 of 380 masks have no prediction \(77, .*, 97\)"):
        evaluate(real_data / "predictions" / "PraNet" / "CVC-ColonDB", data=real_data)


@pytest.mark.parametrize("dataset", ["Kvasir", "CVC-ClinicDB", "CVC-ColonDB"])
def test_real_images_agree_with_pysodmetrics(sod, real_data, dataset):
    for sample in benchmarks.test_set(dataset, real_data)[::15]:
        prediction = read_map(real_data / "predictions" / "Su2023" / dataset / f"{sample.name}.png")
        mask = read_mask(sample.mask)
        expected = by_pysodmetrics(sod, prediction, mask)
        assert benchmark_scores(prediction, mask) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_random_blobs_agree_with_pysodmetrics(sod, seed):
    truth, noise = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(2, 60, 80)), (0, 4, 4)
    )
    prediction = (255 / (1 + np.exp(-40 * (truth + noise / 2)))).astype(np.uint8)
    prediction[0, :2] = 0, 255
    expected = by_pysodmetrics(sod, prediction, truth > 0.03)
    assert benchmark_scores(prediction, truth > 0.03) == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("polyp", "greys", "score"),
    [
        pytest.param(np.s_[2:4, 2:4], np.arange(63) * 255 // 62, "s_measure", id="centroid at .5"),
        pytest.param(np.s_[-1, 2:5], np.arange(63) * 255 // 62, "s_measure", id="empty quadrant"),
        pytest.param(np.s_[3, 3], np.full(63, 77), "s_measure", id="constant quadrant"),
        pytest.param(np.s_[2:5, 2:5], 100 + np.arange(63) % 52, "mdice", id="threshold rounding"),
    ],
)
def test_each_documented_difference_from_pysodmetrics_exists(sod, polyp, greys, score):
    prediction, mask = greys.reshape(7, 9).astype(np.uint8), np.zeros((7, 9), bool)
    mask[polyp] = True
    ours, theirs = benchmark_scores(prediction, mask), by_pysodmetrics(sod, prediction, mask)
    assert np.isfinite(ours[score]) and ours[score] != pytest.approx(theirs[score], abs=1e-6)
    assert ours["mae"] == pytest.approx(theirs["mae"])
