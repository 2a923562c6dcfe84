"""The weights that come with the package, in torch and as ONNX."""

import subprocess
import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from polyplab import PolyplabError, Predictor, predict
from polyplab.data.benchmarks import test_set as frames_of
from polyplab.data.benchmarks import training_set
from polyplab.data.io import read_image, read_mask
from polyplab.data.phantoms import phantom
from polyplab.files import SHIPPED
from polyplab.inference.export import export
from polyplab.inference.video import video_writer
from polyplab.metrics import dice_scores
from polyplab.models.probe import cost
from polyplab.results import reference
from polyplab.training.profiles import get_recipe
from polyplab.training.recipe import Recipe
from polyplab.training.runs import Run


@pytest.fixture(scope="module")
def predictor():
    return Predictor()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    export(path := tmp_path_factory.mktemp("onnx") / "fast.onnx")
    return path


@pytest.mark.parametrize(
    "row", ["efanet-quick", "eunet-quick", "polyplab_fast-paper", "polyplab_fast-quick"]
)
def test_the_reference_scores_come_from_their_profiles_recipe(row):
    (record,) = reference(row).metadata
    recipe = get_recipe(*row.split("-")).for_frames(record["run"]["data"]["train"])
    assert Recipe.model_validate(record["run"]["recipe"]).identity() == recipe.identity()


def test_it_is_small(predictor):
    assert cost("polyplab_fast", predictor.size)["gmacs"] < 1.3
    assert (SHIPPED / "polyplab_fast/weights.safetensors").stat().st_size < 10e6


@pytest.mark.parametrize("seed", range(3))
def test_black_white_and_blurred_out_frames_come_back_empty(predictor, seed):
    image, _ = phantom(seed, (320, 256), polyps=1)
    for frame in (0 * image + seed, 0 * image + 255 - seed, cv2.GaussianBlur(image, (0, 0), 40)):
        assert not predictor.mask(frame).any()


def test_onnx_agrees_with_torch(predictor, exported):
    session = onnxruntime.InferenceSession(exported)
    in_torch = Predictor.of(Run.open(SHIPPED / "polyplab_fast").model(), predictor.size, "cpu")
    for size in ((574, 500), (1280, 720), (200, 240), predictor.size):
        image, _ = phantom(1, size, polyps=1, share=0.15)
        expected = in_torch(image).astype(int)
        assert np.abs(predictor(image) - expected).max() <= 1
        assert predictor.find(image).presence == pytest.approx(
            in_torch.find(image).presence, abs=1e-3
        )
        assert (expected >= 128).any()
        assert np.abs(Predictor(exported)(image) - expected).max() <= 1
        (alone,) = session.run(["probability"], {"image": image})  # resizes by itself
        assert dice_scores(alone, expected >= 128)["dice"] > 0.98


def test_an_onnx_file_from_elsewhere_is_refused(exported, tmp_path):
    model = onnx.load(exported)
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(PolyplabError, match="not a file from `polyplab export`"):
        Predictor(tmp_path / "other.onnx")


def test_the_default_model_starts_without_torch():
    script = "import sys, polyplab; polyplab.Predictor(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_export_holds_no_paths_and_replaces_no_file(exported):
    assert b"site-packages" not in exported.read_bytes()
    with pytest.raises(PolyplabError, match="exists already"):
        export(exported)


def test_the_shipped_weights_give_the_reference_scores(predictor, real_data):
    scores = reference("polyplab_fast-paper").scores.query("dataset == 'Kvasir'").set_index("image")
    for sample in frames_of("Kvasir", real_data)[:20]:
        dice = dice_scores(predictor(read_image(sample.image)), read_mask(sample.mask))["dice"]
        assert dice == pytest.approx(scores.loc[sample.name, "dice"], abs=0.005)


def test_a_real_sequence_of_one_polyp_is_one_event(predictor, real_data, tmp_path):
    with video_writer(tmp_path / "clip.mp4", 25) as write:
        for sample in training_set("CVC-ClinicDB", real_data)[:20]:
            write(read_image(sample.image))
    report = predict(tmp_path / "clip.mp4", tmp_path / "out", predictor)
    assert report.events == 1 and report.with_polyps >= 18
