import pytest
import torch
from transformers import Dinov2Config, Dinov2Model

from surgical_perception.benchmarks.paper_recipe import AsPublished
from surgical_perception.networks import dinov2
from surgical_perception.networks.dinov2 import SIZES, Dinov2, EncoderSize
from surgical_perception.networks.surgical_dino import SurgicalDino, SurgicalDinoConfig
from surgical_perception.runtime.backbone import load_backbone

TINY = EncoderSize(64, (0, 1, 2, 3))


def assert_same_taps(ours, theirs):
    images = torch.rand(2, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        layers = theirs.eval()(images, output_hidden_states=True).hidden_states[1:]
        for tokens, tap in zip(ours(images), ours.size.taps, strict=True):
            torch.testing.assert_close(tokens, layers[tap], rtol=1e-3, atol=1e-3)


def test_encoder_equals_transformers_on_the_real_checkpoint():
    name = "facebook/dinov2-small"
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    theirs = Dinov2Model.from_pretrained(name, config=config, local_files_only=True)
    ours = load_backbone(name, "small", 224)
    assert_same_taps(ours, theirs)
    ours.resize(56)
    assert torch.equal(ours.positions, load_backbone(name, "small", 56).positions)


def test_the_giants_swiglu_equals_transformers_from_a_local_folder(tmp_path, monkeypatch):
    monkeypatch.setitem(dinov2.SIZES, "giant", EncoderSize(192, (0, 1, 2, 3), swiglu=True))
    config = Dinov2Config(
        hidden_size=192, num_attention_heads=3, num_hidden_layers=4, use_swiglu_ffn=True, layerscale_value=0.7
    )
    theirs = Dinov2Model(config)
    theirs.save_pretrained(tmp_path)
    assert_same_taps(load_backbone(tmp_path, "giant", 224), theirs)


@pytest.mark.parametrize(("size", "millions"), [("small", 22), ("base", 86), ("large", 303), ("giant", 1135)])
def test_each_size_has_dinov2s_parameters(size, millions):
    with torch.device("meta"):
        encoder = Dinov2(SIZES[size], 224)
    assert round(sum(p.numel() for p in encoder.parameters()) / 1e6) == millions


def test_the_adapter_has_the_papers_parameter_counts():
    with torch.device("meta"):
        adapter = SurgicalDino(SurgicalDinoConfig("base"), Dinov2(SIZES["base"], 224)).adapter()
    assert sum(p.numel() for name, p in adapter.items() if "lora" in name) == 147_456
    assert sum(p.numel() for name, p in adapter.items() if "lora" not in name) == 1_573_120


@pytest.mark.parametrize("rank", [0, 1, 16])
@torch.no_grad()
def test_merging_lora_and_applying_the_head_first_keep_the_depth(rank):
    torch.manual_seed(rank)
    network = AsPublished(SurgicalDinoConfig(rank=rank), Dinov2(TINY, 224))
    for value in network.adapter().values():
        value.normal_(0, 0.3)
    images = torch.rand(2, 3, 224, 224)
    published = network(images)
    network.encoder.merge_lora()
    assert set(network.adapter()) == {"head.weight", "head.bias"}
    torch.testing.assert_close(SurgicalDino.forward(network, images), published, rtol=1e-4, atol=0)


@torch.no_grad()
def test_depth_is_the_mean_of_the_bins_weighted_by_relu_plus_a_tenth():
    network = SurgicalDino(SurgicalDinoConfig(), Dinov2(TINY, 224))
    network.head.weight.zero_()
    network.head.bias.fill_(-5)[-1] = 25.6
    depth = network(torch.rand(1, 3, 224, 224))
    torch.testing.assert_close(depth, torch.full((1, 1, 64, 64), (0.075 + 0.15) / 2), rtol=1e-4, atol=0)
