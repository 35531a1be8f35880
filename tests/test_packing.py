import copy
import random

import pytest
import torch
from test_winograd import outputs_and_gradients
from torch import nn

from anyview.classifier.packing import can_pack, pack_weights

pytestmark = pytest.mark.skipif(not can_pack(torch.device("cpu")), reason="needs oneDNN on x86")


@pytest.mark.parametrize("seed", range(20))
def test_packed_weights_give_the_same_convolution_and_gradient(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    taps, stride = ([chance.randint(1, most) for _ in "yx"] for most in (5, 3))
    padding = [chance.randint(0, k // 2) for k in taps]
    layer = nn.Conv2d(190, 180, taps, stride, padding, bias=seed % 3 > 0)
    model = nn.Sequential(layer, nn.Hardswish(inplace=True)).requires_grad_(False)
    pack_weights(packed := copy.deepcopy(model))
    for batch, size in (2, (9, 10)), (3, (9, 10)), (2, (9, 10)), (1, (6, 11)), (4, (9, 10)):
        x = torch.randn(batch, 190, *size)
        got, wanted = (outputs_and_gradients(m, x) for m in (packed, model))
        torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-4)
    assert [shape[0] for shape in packed[0].plans] == [2, 1, 4]
