import pytest
import torch

from surgical_perception.networks.cmmcan import Cmmcan, CmmcanConfig
from surgical_perception.sources.render.dice import Dice
from surgical_perception.sources.render.textures import synthetic_tiles
from surgical_perception.training.matcher_losses import MatcherObjective
from surgical_perception.training.pair_augment import spoil
from surgical_perception.training.pairs import Pairs, bank_samples, look_up, rendered_pairs, warped_pairs
from surgical_perception.training.run import Run


@pytest.fixture(scope="module")
def warped(tmp_path_factory):
    tiles = (synthetic_tiles(0, 4).clamp(0, 1).permute(0, 2, 3, 1) ** 0.45 * 255).byte().numpy()
    run = Run(tmp_path_factory.mktemp("run"), None, torch.device("cpu"))
    return warped_pairs(Dice(0, 12), run.samples("bank", None, lambda _: bank_samples(tiles)))


@pytest.fixture(scope="module")
def rendered():
    return Pairs(*(x.float() for x in Pairs.joined(rendered_pairs(synthetic_tiles(0, 7), 6, seed=0))))


@pytest.mark.parametrize("kind", ["warped", "rendered"])
def test_the_true_flow_explains_the_images_better_than_half_a_pixel_beside_it(request, kind):
    a, b, flow, visible, _ = request.getfixturevalue(kind)

    def misfit(x, y):
        residual = look_up(b, flow + torch.tensor([x, y]).view(2, 1, 1)) - a
        return (
            (residual.diff(dim=2)[..., 1:].abs() + residual.diff(dim=3)[..., 1:, :].abs())
            * visible[..., 1:, 1:]
        ).mean()

    assert visible.mean() > 0.6
    assert all(misfit(0.0, 0.0) < misfit(x, y) for x, y in ((0.5, 0), (-0.5, 0), (0, 0.5), (0, -0.5)))


def test_every_parameter_learns_and_the_loss_falls(warped):
    torch.manual_seed(0)
    pairs, known = spoil(Dice(0, 12), warped)
    *crops, known = (x[:3, :, :64, :96] for x in (*pairs, known))
    objective = MatcherObjective(Cmmcan(CmmcanConfig()))
    optimiser = torch.optim.Adam(objective.parameters(), 2e-3)
    losses = []
    for _ in range(20):
        optimiser.zero_grad()
        losses.append(objective(Pairs(*crops), known))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.7 * losses[0]
    assert [name for name, p in objective.named_parameters() if p.grad is None] == []
