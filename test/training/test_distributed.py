import os

import torch

from surgical_perception.networks.cmmcan import Cmmcan, CmmcanConfig
from surgical_perception.sources.render.dice import Dice
from surgical_perception.training import distributed
from surgical_perception.training.matcher_losses import MatcherObjective
from surgical_perception.training.pairs import Pairs


def one_step():
    """The matcher's loss, gradients and running statistics, on two pairs that differ much."""
    torch.manual_seed(0)
    network, dice = Cmmcan(CmmcanConfig()), Dice(0, 2)
    distributed.share_batch_norms(network)
    objective = MatcherObjective(network)
    a = (0.5 + dice.clouds(1, 20, 64, 96) * torch.tensor([0.03, 0.2]).view(2, 1, 1, 1)).clamp(0, 1)
    visible = torch.ones_like(a)
    visible[0, :, :40] = 0
    batch = (a, a.roll(2, 3), dice.clouds(2, 3, 64, 96), visible, torch.zeros(2, 1, 1, 1))
    pairs = Pairs(*map(distributed.own_part, batch))
    loss = objective(pairs, pairs.visible)
    loss.backward()
    gradients = torch.cat([x.grad.flatten() for x in objective.parameters() if x.grad is not None])
    loss = loss.detach().clone()
    distributed.average([loss, gradients])
    return loss, gradients, torch.cat([x for name, x in network.named_buffers() if "running" in name])


def as_one_of_two(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    torch.save(one_step(), folder / f"{rank}.pt")
    distributed.leave()


def test_two_processes_give_the_matcher_the_step_of_one(tmp_path):
    torch.multiprocessing.spawn(as_one_of_two, (tmp_path,), nprocs=2)
    for rank in range(2):
        for two, one in zip(torch.load(tmp_path / f"{rank}.pt"), one_step(), strict=True):
            assert (two - one).norm() < 2e-3 * one.norm()
