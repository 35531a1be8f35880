import random

from anyview.evaluation.diagnosis import _weakest_range
from anyview.evaluation.shares import wilson


def bins(wins, views=20):
    return [
        {
            "low": index,
            "high": index + 1,
            "views": views,
            "adversariality": won / views,
            "adversariality_interval": wilson(won, views),
        }
        for index, won in enumerate(wins)
    ]


def idle_parameters(chance):
    return {
        f"idle {number}": bins([sum(chance.random() < 0.55 for _ in range(20)) for _ in range(5)])
        for number in range(33)
    }


def test_parameters_that_do_not_matter_are_seldom_blamed():
    chance = random.Random(0)
    assert sum(_weakest_range(idle_parameters(chance)) is not None for _ in range(200)) <= 6


def test_the_one_that_matters_is_named():
    parameters = idle_parameters(random.Random(0)) | {"span": bins([2, 8, 12, 17, 19])}
    assert _weakest_range(parameters) == "success falls from 95% to 10% where span is 0 to 1"
