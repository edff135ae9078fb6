"""Finding the GPUs that stand best for a cluster: the fewest that can, and then more as needed.

`scaling.choice` calls `best`.
"""

from collections.abc import Iterator

from testbed.scaling import names
from testbed.scaling.subset import Subset
from testbed.scaling.trial import Trial, Whole
from testbed.scenario.model import Scenario

_FEWEST_WANTED, _MOST_WANTED = 32, 256
_MOST_EVENTS = 400_000
_GOOD_ENOUGH = 0.3


def best(scenario: Scenario) -> Trial:
    """Choose the GPUs to emulate. They exceed `scale.gpus` only if no fewer can stand for all.

    Raises `names.Asymmetry` if the scenario has a part that cannot be made smaller.
    """
    whole, asked = Whole(scenario), scenario.scale.gpus
    periods = [
        period
        for name in scenario.ranks
        for period in scenario.workloads[name].periods(scenario.context(name))
    ]
    trial = _smallest(whole, Subset.whole(scenario.sites, periods, names.needed(scenario)))
    while asked or len(trial.subset) < _FEWEST_WANTED or trial.shortfall > _GOOD_ENOUGH:
        options = [
            option
            for subset in _larger(trial.subset, asked or _MOST_WANTED)
            if (option := Trial(whole, subset)).is_possible
            and (asked or option.events <= _MOST_EVENTS)
        ]
        if not options:
            break
        grown = min(options, key=lambda each: (round(each.shortfall, 2), each.left_out))
        if not asked and len(trial.subset) >= _FEWEST_WANTED and grown.shortfall >= trial.shortfall:
            break
        trial = grown
    return trial


def _smallest(whole: Whole, subset: Subset) -> Trial:
    for axis in reversed(range(len(subset.axes))):
        counts = (2**power for power in range(subset.axes[axis].size.bit_length()))
        fewer = (subset.keeping(axis, count) for count in counts)
        subset = next((each for each in fewer if Trial(whole, each).is_possible), subset)
    return Trial(whole, subset)


def _larger(subset: Subset, most: int) -> Iterator[Subset]:
    for axis, count in enumerate(subset.counts):
        if len(subset) < len(larger := subset.keeping(axis, 2 * count)) <= most:
            yield larger
