"""The tables of chapter 10."""

import pytest

from polyplab import PolyplabError, results
from polyplab.models.probe import cost
from polyplab.results.leaderboard import FOUR, leaderboard, trial_table


def test_the_mean_weighs_each_set_alike_and_leaves_out_a_method_that_lacks_frames():
    reference = results.reference("su2023-released", "pranet-released", "efanet-quick")
    board = leaderboard(reference).frame.set_index("method")
    assert board.loc["Su2023 (released maps)", "mean"] == pytest.approx(0.883, abs=0.001)
    assert board.loc["EFA-Net", "mean"] == pytest.approx((0.914 + 0.919 + 0.774 + 0.894) / 4)
    assert not board.index.str.startswith("PraNet").any()
    counted = cost("efanet", 224, backbone="resnet34.tv_in1k")["gmacs"]
    assert board.loc["EFA-Net (quick, resnet34)", "gmacs"] == counted
    with pytest.raises(PolyplabError, match="no method was scored on the whole"):
        leaderboard(results.reference("pranet-released"))


@pytest.mark.parametrize("name", ["design-best", "design-fast"])
def test_the_trials_were_scored_on_no_test_set_and_gains_start_from_the_controls_mean(name):
    sweep = results.reference_sweep(name)
    assert not set(sweep.scores["dataset"]) & set(FOUR)
    scores = results.reference("su2023-released").scores
    tested = set(scores["dataset"] + "_" + scores["image"])
    assert not tested & set(sweep.scores["image"])
    frame = trial_table(sweep).frame
    gains = frame.loc[frame["row"] == "start", "gain"]
    assert len(gains) == 2
    assert gains.sum() == pytest.approx(0)
    assert gains.abs().min() > 0


def test_attention_is_shown_beside_the_gmacs_and_never_inside_them():
    row = leaderboard(results.reference("eunet-quick")).cells.loc["reference"].iloc[0]
    counted = cost("eunet", 160, key_grid=10)
    assert counted["attention_gmacs"] > 0.1
    assert float(row["GMACs"]) == pytest.approx(counted["gmacs"], rel=0.005)
    assert float(row["+ attention"]) == pytest.approx(counted["attention_gmacs"], rel=0.005)
    sweep = results.reference_sweep("design-best")
    shown = trial_table(sweep).cells["+ attention"].astype(float)
    assert sorted(shown) == pytest.approx(sorted(r["attention_gmacs"] for r in sweep.runs), 0.005)
