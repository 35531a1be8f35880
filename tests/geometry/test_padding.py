import pytest
import torch

from anyview.geometry.padding import pad


@pytest.mark.parametrize("size", [(1, 1), (1, 9), (37, 64), (101, 3)])
def test_known_texels_stay_and_the_rest_lie_within_their_range(size):
    generator = torch.Generator().manual_seed(0)
    values = 5 + torch.rand(2, *size, generator=generator)
    known = torch.rand(size, generator=generator) < 0.01
    known[-1, -1] = True
    padded = pad(values.masked_fill(~known, torch.nan), known)
    assert torch.equal(padded[:, known], values[:, known])
    assert padded.min() > 4.999
    assert padded.max() < 6.001


def test_charts_two_texels_apart_do_not_mix():
    values = torch.tensor([1.0, 1, 9, 9, -1, -1]).expand(1, 4, 6)
    assert torch.equal(pad(values, values[0] != 9)[0, 0], torch.tensor([1.0, 1, 1, -1, -1, -1]))


def test_a_wide_gap_is_filled_smoothly_from_the_nearer_side():
    ramp = torch.linspace(0, 1, 128).expand(1, 16, 128)
    row = pad(ramp.round(), (ramp[0] - 0.5).abs() > 0.45)[0, 8]
    assert row[16] < 0.2
    assert row[-17] > 0.8
    assert row.diff().abs().max() < 0.1
