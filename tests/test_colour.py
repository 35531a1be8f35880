import numpy as np
import pytest
import torch
from skimage import color, metrics

from anyview.colour import lab_to_srgb, srgb_to_lab
from anyview.evaluation.perceptual import ciede2000, ssim


def colours(seed, power=1):
    return torch.rand(1, 3, 40, 50, generator=torch.Generator().manual_seed(seed)) ** power


def as_array(image):
    return image[0].permute(1, 2, 0).double().numpy()


@pytest.mark.parametrize("power", [1, 6], ids=["bright", "dark"])
def test_lab_matches_scikit_image_and_inverts(power):
    image = colours(0, power)
    lab = srgb_to_lab(image)
    np.testing.assert_allclose(as_array(lab), color.rgb2lab(as_array(image)), atol=0.01)
    torch.testing.assert_close(lab_to_srgb(lab), image, atol=1e-4, rtol=0)


def test_gradients_are_right_in_and_out_of_gamut():
    image = (colours(1)[..., :3, :3].double() * 1.4 - 0.2).requires_grad_()
    assert torch.autograd.gradcheck(srgb_to_lab, image)
    assert torch.autograd.gradcheck(lab_to_srgb, srgb_to_lab(image).detach().requires_grad_())


def test_black_and_white_pixels_can_still_move():
    for level in 0.0, 1.0:
        lab = srgb_to_lab(torch.full((1, 3, 1, 1), level)).requires_grad_()
        lab_to_srgb(lab).sum().backward()
        assert lab.grad[0, 0] > 0.01


def test_ciede2000_matches_scikit_image():
    first, second = srgb_to_lab(colours(2)), srgb_to_lab(colours(3))
    expected = color.deltaE_ciede2000(as_array(first), as_array(second))
    np.testing.assert_allclose(ciede2000(first, second)[0], expected, atol=2e-3)


def test_ssim_matches_scikit_image():
    first = colours(4)
    second = torch.lerp(first, colours(5), 0.3)
    expected = metrics.structural_similarity(
        as_array(first), as_array(second), channel_axis=2, data_range=1
    )
    assert ssim(first, second)[0, 3:-3, 3:-3].mean() == pytest.approx(expected, abs=1e-4)
