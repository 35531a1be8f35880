"""The sequential test by which validation views pass or fail a picture."""

import math

AMPLE_VIEWS = 64
_MOST_VIEWS = 1000


class Hurdle:
    """A run that stops early should also reach the goal on the evaluation's unseen views, so
    passing takes a success rate comfortably above it."""

    def __init__(self, goal: float, gradient_views: int) -> None:
        self._tolerated = 1 - goal
        faultless = math.ceil(1.5 / max(self._tolerated, 1e-9) - 1e-6)
        self._least_views = min(max(faultless, AMPLE_VIEWS), _MOST_VIEWS)
        # After a long run, settling a near miss by looking is far cheaper than another round.
        self.most_views = min(max(gradient_views // 2, self._least_views), _MOST_VIEWS)

    def cleared(self, losses: int, views: int) -> bool:
        return views >= self._least_views and losses <= self._allowed(views)

    def out_of_reach(self, losses: int, views: int) -> bool:
        return losses > min(self._allowed(self.most_views), views * self._tolerated + 1)

    def _allowed(self, views: int) -> int:
        expected = views * self._tolerated
        return max(0, math.floor(expected - 1.3 * math.sqrt(expected)))
