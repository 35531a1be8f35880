import pytest
import toy

from anyview.api.inputs import image_input
from anyview.api.job import Job
from anyview.api.models import Models
from anyview.recipes.rounds import Trial


@pytest.mark.parametrize(
    ("goal", "wins", "polish"),
    [(0.99, 30, True), (0.99, 29, False), (1, 30, True), (0.9, 25, True), (0.9, 16, False)],
)
def test_a_near_miss_is_wider_for_a_lower_goal(goal, wins, polish):
    models = Models.load(model=toy.network(), input_size=toy.SIZE)
    job = Job(image_input(toy.picture()), models, {"target": 2, "budget": 8, "goal": goal})
    job.start()
    search = job.search
    search.record.margins = [1.0] * 64
    search.record.trials = [Trial(search.brief.ceiling, 64, 8, wins, 32, 2, 2, 0.8, passed=False)]
    assert search.next_round().polish is polish
