"""What the maker of a release's files and their tests agree on."""

import zlib

import torch

RUNS = {
    "depth": "train depth depth --stereo sqlite3 --rank 1 --batch 1 --learning-rate 1e-9 --device cpu",
    "matcher": "train matcher matcher --stills stills --scenes 1 --batch 2 --learning-rate 1e-9 --device cpu",
}


def pattern(name, like):
    """Seven values over and over, which differ from name to name. A variance's are positive."""
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    values = (torch.rand(7, generator=generator) - (0 if name.endswith("_var") else 0.5)) / 10
    return values[torch.arange(like.numel()) % 7].view(like.shape).to(like.dtype)
