"""The loop learns, and loses nothing."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from polyplab import create_model, hardware
from polyplab.data import cache
from polyplab.data.io import write_png
from polyplab.data.splits import make_split
from polyplab.errors import PolyplabError
from polyplab.losses import Loss
from polyplab.training import fit as fitting
from polyplab.training.fit import fit
from polyplab.training.profiles import get_recipe
from polyplab.training.replay import Replay
from polyplab.training.runs import CHECKPOINT, RECORD, WEIGHTS, Run
from polyplab.training.trainer import Trainer

CPU = torch.device("cpu")
RECIPE = get_recipe("tiny_networks:Doomed", "demo").override(
    "size=64 epochs=3 batch=4 validation=0 optimiser.rate=0.02 augment.exchange=0.5"
)  # 15 steps
SCRIPT = """
import os, signal, sys
from pathlib import Path
from polyplab.data.splits import make_split
from polyplab.training.fit import fit
from polyplab.training.recipe import Recipe

def die_while_saving(descriptor):
    if os.fstat(descriptor).st_size > 8000 and list(Path(sys.argv[3]).glob("*/checkpoint.pt")):
        os.ftruncate(descriptor, 100)
        os.kill(os.getpid(), signal.SIGKILL)

if os.environ.get("FAIL") == "saving 0":
    os.fsync = die_while_saving
recipe = Recipe.model_validate_json(sys.argv[1])
split = make_split("pranet", sys.argv[2])
fit(recipe, split, Path(sys.argv[3]), "cpu", lambda _: print("epoch"), save_every=0)
"""


@pytest.fixture(scope="module")
def split(own_data):
    return make_split("pranet", own_data)


@pytest.fixture(scope="module")
def unbroken(split, tmp_path_factory):
    return fit(RECIPE, split, tmp_path_factory.mktemp("runs"), "cpu")


def weights(run):
    return (run.folder / WEIGHTS).read_bytes()


def start(own_data, out, fail="never 0"):
    command = [sys.executable, "-c", SCRIPT, RECIPE.model_dump_json(), own_data, out]
    return subprocess.Popen(command, env=os.environ | {"FAIL": fail}, stdout=subprocess.PIPE)


def test_it_learns_and_records_how(unbroken):
    history, record = unbroken.history, unbroken.record
    assert list(history["epoch"]) == [1, 2, 3]
    assert history["loss"].iloc[-1] < 0.9 * history["loss"].iloc[0]
    assert (unbroken.recipe, record["format"], record["data"]["train"]) == (RECIPE, 2, 17)
    assert record["software"]["torch"] == torch.__version__.partition("+")[0]
    files = {path.name for path in unbroken.folder.iterdir()} - {".lock"}
    assert files == {"run.json", "history.csv", "split.csv", "weights.safetensors"}


def test_a_finished_run_is_not_trained_again(unbroken, split, monkeypatch):
    monkeypatch.setattr(fitting, "Trainer", None)
    assert fit(RECIPE, split, unbroken.folder.parent).folder == unbroken.folder


def test_changed_data_is_a_new_run_and_moved_data_is_not(unbroken, own_data, tmp_path):
    before, out = weights(unbroken), unbroken.folder.parent
    moved = shutil.copytree(own_data, tmp_path / "moved")
    assert fit(RECIPE, make_split("pranet", moved), out).folder == unbroken.folder
    shutil.copy(moved / "train/masks/1.png", moved / "train/masks/2.png")
    assert fit(RECIPE, make_split("pranet", moved), out).folder != unbroken.folder
    assert weights(unbroken) == before


def test_another_seed_gives_other_weights_and_the_callers_generator_is_kept(unbroken, split):
    state = torch.get_rng_state()
    other = fit(RECIPE.override("seed=1"), split, unbroken.folder.parent, "cpu")
    assert weights(other) != weights(unbroken)
    assert torch.equal(torch.get_rng_state(), state)


def test_killed_again_and_again_it_ends_with_the_same_bits(unbroken, split, own_data, tmp_path):
    for fail in ("kill 4", "saving 0", "kill 5"):
        with start(own_data, tmp_path, fail) as process:
            assert process.wait() == -signal.SIGKILL
    (folder,) = tmp_path.iterdir()
    assert torch.load(folder / CHECKPOINT, weights_only=True)["step"] == 7
    with pytest.raises(PolyplabError, match="has not finished"):
        Run.open(folder)
    resumed = fit(RECIPE, split, tmp_path, "cpu")
    assert weights(resumed) == weights(unbroken)
    assert resumed.history["loss"].equals(unbroken.history["loss"])
    assert not list(folder.glob(".partial-*"))


@pytest.mark.parametrize(
    ("fail", "error", "message", "saved"),
    [
        ("interrupt 6", KeyboardInterrupt, None, 5),
        ("interrupt 15", KeyboardInterrupt, None, 14),
        ("nan 8", PolyplabError, "stopped being finite by step 8 .* Lower optimiser.rate", 7),
        ("memory 3", PolyplabError, "out of memory. Set accumulate=2", 2),
    ],
)
def test_a_fault_keeps_the_last_good_checkpoint(
    fail, error, message, saved, unbroken, split, tmp_path, monkeypatch
):
    monkeypatch.setenv("FAIL", fail)
    with pytest.raises(error, match=message):
        fit(RECIPE, split, tmp_path, "cpu", save_every=0)
    assert torch.load(next(tmp_path.glob(f"*/{CHECKPOINT}")), weights_only=True)["step"] == saved
    monkeypatch.delenv("FAIL")
    assert weights(fit(RECIPE, split, tmp_path, "cpu")) == weights(unbroken)


def test_a_full_disk_keeps_the_last_good_checkpoint(unbroken, split, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(PolyplabError, match="is full"):
        fit(RECIPE, split, tmp_path, "cpu", lambda _: patch.setattr(os, "fsync", full), 0)
    assert torch.load(next(tmp_path.glob(f"*/{CHECKPOINT}")), weights_only=True)["step"] == 4
    assert weights(fit(RECIPE, split, tmp_path, "cpu")) == weights(unbroken)


@pytest.mark.parametrize("name", ["efanet", "eunet"])
def test_the_papers_networks_resume_exactly(name, split, tmp_path):
    """With the papers' own optimisers and augmentation, and a last batch of one image."""
    small = "pretrained=false options.backbone=resnet10t size=64 test_size=64 epochs=2 batch=4"
    recipe = get_recipe(name, "paper").override(small + " scales=[64,96]" * (name == "efanet"))
    few = replace(split, train=split.train[:5])
    whole = fit(recipe, few, tmp_path / "a", "cpu")

    def interrupt(history):
        if len(history) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(recipe, few, tmp_path / "b", "cpu", interrupt, save_every=0)
    assert weights(fit(recipe, few, tmp_path / "b", "cpu")) == weights(whole)


def test_two_processes_share_one_run(unbroken, own_data, tmp_path):
    processes = [start(own_data, tmp_path) for _ in range(2)]
    printed = b"".join(process.communicate()[0] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert printed.count(b"epoch") == 3
    assert weights(Run.open(next(tmp_path.iterdir()))) == weights(unbroken)


PLAIN = get_recipe("tiny_networks:Tiny", "demo").override(
    "size=64 epochs=2 batch=8 validation=0 precision=fp32 optimiser.name=sgd optimiser.rate=0.1 "
    "options.norm=false"
)


def test_accumulation_takes_the_same_steps_as_the_whole_batch(split, tmp_path):
    recipe = PLAIN.override({"augment": {"flip": False, "rotate": 0, "zoom": 0, "colour": 0}})
    whole, pieces = (fit(recipe.override({"accumulate": n}), split, tmp_path) for n in (1, 3))
    torch.testing.assert_close(pieces.model().state_dict(), whole.model().state_dict())


COMMAND_THAT_LISTS_ITS_LAST_THREADS = """
import atexit, contextlib, pathlib, polyplab.cli

@atexit.register
def list_threads():
    names = []
    for thread in pathlib.Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):  # it has ended since the listing
            names.append((thread / "comm").read_text())
    print("threads at exit:", names)

polyplab.cli.main()
"""


def test_torchrun_takes_the_same_steps_as_one_process(split, own_data, tmp_path):
    """The last batch has one image, so the second process has none."""
    changes = [f"--set={k}={json.dumps(v)}" for k, v in PLAIN.model_dump(mode="json").items()]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    (script := tmp_path / "main.py").write_text(COMMAND_THAT_LISTS_ITS_LAST_THREADS)
    train = [script, "train", PLAIN.model, "--data", own_data, "--out", tmp_path]
    command = [*torchrun, "--local-addr=127.0.0.1", *train, "--device=cpu", *changes]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("run folder") == 1
    assert done.stdout.count("threads at exit") == 2
    assert "gloo" not in done.stdout  # such a thread can abort a process that is shutting down
    shared = fit(PLAIN, split, tmp_path / "runs")
    assert shared.record["hardware"]["processes"] == 2
    alone = fit(PLAIN.override("accumulate=2"), split, tmp_path / "runs", "cpu")
    torch.testing.assert_close(*(load_file(run.folder / WEIGHTS) for run in (shared, alone)))
    assert list(shared.history["loss"]) == pytest.approx(list(alone.history["loss"]))


def test_each_scale_is_a_step_of_its_own(split):
    trainer = Trainer(PLAIN.override("scales=[64,96,128] optimiser.name=adam"), split, CPU)
    sizes = []
    trainer.model.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[-1]))
    next(trainer.steps())
    assert sizes == [64, 96, 128]
    assert {state["step"].item() for state in trainer.optimiser.state.values()} == {3}


def test_a_cache_on_disk_trains_to_the_same_bits(unbroken, split, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "RAM_BYTES", 0)
    assert cache.Cache(split.train, (64, 64), CPU).pixels is None
    assert weights(fit(RECIPE, split, tmp_path, "cpu")) == weights(unbroken)


def test_a_mask_of_another_size_is_named(own_data, tmp_path):
    root = shutil.copytree(own_data, tmp_path / "data")
    write_png(root / "train/masks/3.png", torch.zeros(40, 64, dtype=torch.bool).numpy())
    with pytest.raises(PolyplabError, match=r"3\.png: the mask is 64x40, but its frame is 80x64"):
        fit(RECIPE, make_split("pranet", root), tmp_path / "out")


def test_a_network_with_two_classes_is_told_what_to_return(split, tmp_path):
    with pytest.raises(PolyplabError, match=r"\(B, 1, H, W\).* not \(4, 2, 64, 64\)"):
        fit(RECIPE.override("model=tiny_networks:TwoClasses"), split, tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (RECORD, b"{", "run.json: cannot be read"),
        (RECORD, b'{"format": 3}', "format 3 is newer"),
        (WEIGHTS, b"cut", "weights.safetensors: cannot be loaded"),
    ],
)
def test_a_damaged_run_is_named(name, content, message, unbroken, tmp_path):
    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    (folder / name).write_bytes(content)
    with pytest.raises(PolyplabError, match=message):
        Run.open(folder).model()


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_bf16_only_where_the_processor_has_it(native, dtype, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    assert hardware.fast_dtype(CPU) == dtype


def test_a_missing_device_is_a_clear_error():
    with pytest.raises(PolyplabError, match="cannot use device 'cuda:99'"):
        hardware.pick_device("cuda:99")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["efanet", "eunet"])
def test_cuda_learns(name, dtype, split, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "fast_dtype", lambda _: dtype)
    run = fit(get_recipe(name, "demo").override("epochs=20"), split, tmp_path)
    assert run.record["hardware"]["device"] == torch.cuda.get_device_name()
    assert run.history["loss"].iloc[-1] < 0.8 * run.history["loss"].iloc[0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_replayed_gradients_equal_launched_ones():
    """Two shapes in turn, each rehearsed, recorded and replayed on new data."""
    model = create_model("efanet", backbone="resnet10t", width=32).cuda()
    replay = Replay(model)

    def loss_of(images, masks):
        return Loss()(model(images), masks)

    def gradients():
        joined = torch.cat([p.grad.flatten() for p in model.parameters()])
        model.zero_grad()
        return joined

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        for batch, size in [(4, 64), (3, 96)] * 4:
            images = torch.randn(batch, 3, size, size, device="cuda")
            masks = (images[:, :1] > 0).float()
            replay.backward(loss_of, images, masks)
            replayed = gradients()
            loss_of(images, masks).backward()
            assert (replayed - gradients()).norm() < 1e-3 * replayed.norm()
    assert len(replay.recordings) == 2


def test_wide_depthwise_layers_stay_in_fp32_and_compute_the_same():
    conv, x = torch.nn.Conv2d(4, 4, 5, groups=4), torch.randn(1, 4, 8, 8)
    exact = conv(x)
    hardware.guard_wide_kernels(conv)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(conv(x), exact)


def test_boost_raises_the_rate_outside_the_backbone_only(split):
    """Adam's first step moves each weight by about the rate."""
    changes = "size=64 optimiser.warmup=0 optimiser.rate=1e-4 optimiser.boost=5"
    trainer = Trainer(get_recipe("efanet", "demo").override(changes), split, CPU)
    weights = [trainer.model.backbone.body.bn1.weight, trainer.model.egm.head.weight]
    before = [weight.detach().clone() for weight in weights]
    next(trainer.steps())
    moved = [(new - old).abs().max().item() for new, old in zip(weights, before, strict=True)]
    assert moved == pytest.approx([1e-4, 5e-4], rel=0.01)


@pytest.mark.parametrize(("bias", "dice"), [(-1e3, 1), (1e3, 0)])
def test_validation_rewards_an_empty_map_on_a_polyp_free_frame(split, tmp_path, bias, dice):
    write_png(tmp_path / "empty.png", torch.zeros(64, 80, dtype=torch.bool).numpy())
    healthy = replace(split.train[0], mask=tmp_path / "empty.png")
    trainer = Trainer(RECIPE, replace(split, val=[healthy]), CPU)
    trainer.model.layers[-1].bias.data.fill_(bias)
    list(trainer.steps())
    assert trainer.history[-1]["val_dice"] == dice


def test_a_kernel_that_overhangs_its_input_gets_no_gradient_from_stale_memory():
    script = """
import torch
from polyplab.hardware import guard_wide_kernels
guard_wide_kernels(conv := torch.nn.Conv2d(512, 256, 7, padding=3))
with torch.autocast("cpu", torch.bfloat16):
    conv(torch.ones(16, 512, 2, 2)).sum().backward()
print(*conv.weight.grad.abs().amax((0, 1, 3)).int().tolist())
"""
    dirty = os.environ | {"MALLOC_PERTURB_": "128"}  # glibc then hands out memory full of 3e38
    rows = subprocess.check_output([sys.executable, "-c", script], env=dirty, text=True)
    assert rows.split() == ["0", "0", "32", "64", "32", "0", "0"]
