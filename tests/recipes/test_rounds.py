from itertools import pairwise

import pytest
import toy

import anyview


@pytest.mark.parametrize("max_views", [150, 330, 500])
def test_a_run_that_stays_far_short_never_ends_on_a_shorter_round(max_views):
    result = anyview.robust_image(
        toy.picture(), model=toy.network(), target=1, budget=0.1, max_views=max_views, eval_views=8
    )
    ends = [trial["gradient_views"] for trial in result.summary["trials"]]
    assert not result.reached and ends[-1] == max_views
    assert all(later >= 2 * earlier for earlier, later in pairwise(ends))
