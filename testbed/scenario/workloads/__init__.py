"""The `workloads` section."""

from typing import Annotated, Any

from pydantic import PlainValidator, SerializeAsAny

from testbed.collectives import ALGORITHMS, kind_named
from testbed.scenario.problems import Problem, suggest
from testbed.scenario.workloads.collectives import Collective, Graph
from testbed.scenario.workloads.command import Command
from testbed.scenario.workloads.pairs import Checkpoint, Dataset, Flow, Probe, Serving
from testbed.scenario.workloads.sending import Traffic
from testbed.scenario.workloads.training import Training

AnyWorkload = (
    Flow | Checkpoint | Dataset | Serving | Probe | Collective | Training | Graph | Command
)

_KINDS: dict[str, type[AnyWorkload]] = {
    "flow": Flow,
    **dict.fromkeys(ALGORITHMS, Collective),
    "training": Training,
    "graph": Graph,
    "checkpoint": Checkpoint,
    "dataset": Dataset,
    "serving": Serving,
    "probe": Probe,
    "command": Command,
}


def _by_kind(data: Any) -> AnyWorkload:
    if not isinstance(data, dict):
        raise Problem((), "a workload needs keys", "Start with kind: flow or kind: all_reduce.")
    if "kind" not in data:
        raise Problem((), "'kind' is missing", suggest("", _KINDS))
    kind = kind_named(str(data["kind"])) or str(data["kind"]).lower()
    if kind not in _KINDS:
        raise Problem(("kind",), f"there is no kind '{data['kind']}'", suggest(kind, _KINDS))
    for key in data:
        owners = [name for name, model in _KINDS.items() if key in model.model_fields]
        if owners and kind not in owners:
            cause = f"it is a key of {owners[0]}, and has no meaning for {kind}"
            fields = _KINDS[kind].model_fields
            own = (
                fields[name].alias or name for name in fields if name not in Traffic.model_fields
            )
            raise Problem((key,), cause, f"Its own keys are {', '.join(own)}.")
    return _KINDS[kind].model_validate({**data, "kind": kind})


Workload = Annotated[AnyWorkload, PlainValidator(_by_kind), SerializeAsAny()]
