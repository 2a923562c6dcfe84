"""Each module against its equation, written out with loops on a tiny input."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch import cat, nn
from torch.testing import assert_close

from polyplab.models import create_model
from polyplab.models.efanet import CFM, EGM, SCM
from polyplab.models.eunet import AGCM, SFEM
from polyplab.models.probe import Trace


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def ready(module):
    """No batch norm is left as the identity, or at zero."""
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm2d):
            for value in (norm.weight, norm.running_var):
                value.uniform_(0.5, 1.5)
            for value in (norm.bias, norm.running_mean):
                value.uniform_(-0.2, 0.2)
    return module.double().eval()


def rand(*shape):
    return torch.randn(shape, dtype=torch.double)


def conv(layer, x, dilation=1):
    k, (height, width) = layer.weight.shape[-1], x.shape[-2:]
    padded = F.pad(x, [dilation * (k // 2)] * 4)
    y = 0 if layer.bias is None else layer.bias[:, None, None]
    for i, j in product(range(k), repeat=2):
        window = padded[..., i * dilation :, j * dilation :][..., :height, :width]
        y = y + torch.einsum("oc,bchw->bohw", layer.weight[:, :, i, j], window)
    return y


def c(block, x, dilation=1):
    return block[1](conv(block[0], x, dilation)).clamp(min=0)


def up(x, size):
    return F.interpolate(x, size, mode="bilinear")


def non_local(block, e, context):
    q, k, v = conv(block.query, e), conv(block.key, context), conv(block.value, context)
    y = torch.zeros_like(q)
    for b, row, column in product(*map(range, (len(e), *e.shape[2:]))):
        f = (q[b, :, row, column, None, None] * k[b]).sum(0).exp()
        y[b, :, row, column] = (f * v[b]).sum((1, 2)) / f.sum()
    return e + block.project[1](conv(block.project[0], y))


def test_egm_is_equation_1():
    m, f1, f2, f5 = ready(EGM(3, 5, 7, 4)), rand(2, 3, 8, 16), rand(2, 5, 8, 16), rand(2, 7, 1, 2)
    f12 = c(m.fuse12, cat([f1, c(m.reduce2, f2)], 1))
    fe = c(m.fuse, cat([f12, up(c(m.reduce5, f5), (8, 16))], 1))
    assert_close(m(f1, f2, f5), (fe, conv(m.head, fe)))


def test_scm_is_equations_2_and_3():
    m, f = ready(SCM(3, 4)), rand(2, 3, 10, 12)
    e = [c(branch, c(m.reduce1, f), r) for branch, r in zip(m.dilated, (2, 4, 8), strict=True)]
    assert_close(m(f), c(m.fuse, c(m.aggregate, cat(e, 1)) + c(m.shortcut, c(m.reduce2, f))))


def test_cfm_is_equations_4_to_6():
    m, f_cat = ready(CFM(8)), rand(2, 16, 4, 5)
    f1, f2, f3 = (c(branch, f_cat) for branch in m.branches)
    gap = f2.sum((2, 3), keepdim=True) / 20
    w_local = conv(m.local_gate[2], conv(m.local_gate[0], f1).relu()).sigmoid()
    w_global = conv(m.global_gate[2], conv(m.global_gate[0], gap).relu()).sigmoid()
    assert_close(m(f_cat), c(m.fuse, cat([f1 * w_local + f1, f2 * w_global + f2, f3], 1)))


def test_efanet_is_wired_top_down_and_weighted_by_equation_7():
    trace = Trace(ready(create_model("efanet", backbone="resnet10t", width=8)), rand(1, 3, 64, 64))
    fe, coarser = trace.outputs["egm"][0], trace.outputs["scms.4"]
    for i in (3, 2, 1, 0):
        finer = trace.outputs[f"scms.{i}"]
        assert_close(trace.inputs[f"cfms.{i}"][0], cat([up(coarser, finer.shape[2:]), finer], 1))
        coarser = trace.outputs[f"cfms.{i}"]
        fused = up(coarser, (16, 16))
        assert_close(trace.inputs[f"heads.{i}"][0], fused * fe.sigmoid() + fused)
    assert_close(trace.result.logits, up(trace.outputs["heads.0"].float(), (64, 64)))


def test_sfem_attends_within_patches():
    m, e5 = ready(SFEM(6)), rand(2, 6, 8, 8)
    x, branches = c(m.reduce, e5), []
    for branch, side in zip(m.branches, (4, 2, 8), strict=True):
        y = torch.zeros_like(x)
        for top, left in product(range(0, 8, side), repeat=2):
            patch = (..., slice(top, top + side), slice(left, left + side))
            y[patch] = non_local(branch.block, x[patch], x[patch])
        branches.append(y)
    joined, gate = cat(branches, 1), m.excite.gate
    scale = ((joined.mean((2, 3)) @ gate[0].weight.T).relu() @ gate[2].weight.T).sigmoid()
    assert_close(m(e5), [conv(lv[0], joined * scale[..., None, None]).relu() for lv in m.levels])


def test_agcm_is_equation_2_on_the_enlarged_context():
    m, e, context = ready(AGCM(4, 6)), rand(2, 4, 4, 6), rand(2, 6, 2, 3)
    enlarged = F.interpolate(context, (4, 6), mode="nearest")
    assert_close(m(e, context), non_local(m, e, enlarged))


def test_agcm_pools_keys_only_when_asked():
    m, e, context = ready(AGCM(4, 6, key_grid=2)), rand(1, 4, 8, 8), rand(1, 6, 4, 4)
    assert_close(m(e, context), non_local(m, e, F.avg_pool2d(context, 2)))


def test_agcm_starts_as_a_plain_skip_connection():
    e = torch.randn(2, 4, 4, 4)
    assert torch.equal(AGCM(4, 6)(e, torch.randn(2, 6, 2, 2)), e)
