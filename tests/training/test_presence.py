"""The presence head learns whether there is a polyp, and the decoder only where."""

import torch

from polyplab import create_model
from polyplab.losses import Loss
from polyplab.models import Output


def test_a_polyp_free_view_teaches_the_presence_logit_and_not_the_map():
    logits, presence = torch.ones(2, 1, 32, 32), torch.zeros(2)
    mask = torch.zeros(2, 1, 32, 32)
    mask[0, :, 8:20, 8:20] = 1
    Loss()(Output(logits.requires_grad_(), presence=presence.requires_grad_()), mask).backward()
    assert logits.grad.flatten(1).any(1).tolist() == [True, False]
    assert presence.grad.tolist() == [-0.125, 0.125]  # 0.5 (sigmoid(0) - target) / 2 views


def test_the_presence_head_reaches_the_encoder_and_leaves_the_decoder_alone():
    model = create_model("polyplab_fast", presence=True)
    presence = model(torch.randn(2, 3, 64, 96)).presence
    assert presence.shape == (2,)
    presence.sum().backward()
    taught = {name.split(".")[0] for name, p in model.named_parameters() if p.grad is not None}
    assert taught == {"backbone", "presence"}
