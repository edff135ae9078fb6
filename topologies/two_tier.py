"""The base of `fabrics.rail` and `fabrics.flat`: leaves below spines, perhaps in pods."""

import math
from collections.abc import Callable

from topologies.site import Site
from topologies.tiers import FabricError, Tier

_MOST_SPINES = 100_000


class TwoTierSite(Site):
    """A site in which every leaf has a link to every spine of its pod. Cores join the pods."""

    spines: int = 1
    oversubscription: float | None = None
    pods: int = 1
    cores: int | None = None
    """The number of core switches. By default there are as many as a pod has spines."""
    pod_oversubscription: float | None = None

    def check(self) -> None:
        for key, count in (("spines", self.spines), ("cores", self.cores or 1)):
            if count > _MOST_SPINES:
                cause = f"'{count}' is out of range"
                raise FabricError(key, cause, f"Make it less than or equal to {_MOST_SPINES}.")
        if self.pods > self.servers:
            raise FabricError("pods", "there are more pods than servers", "Use fewer pods.")
        for key in ("cores", "pod_oversubscription") if self.pods == 1 else ():
            if getattr(self, key):
                raise FabricError(key, "a site of one pod has no cores", "Add pods, or remove it.")

    def with_servers(self, servers: int) -> dict[str, int]:
        pods = self._fewer(self.pods, servers)
        return self._with_spines(pods, servers / pods / (self.servers / self.pods))

    def _fewer(self, count: int, servers: int) -> int:
        """Give the leaves or pods that keep their servers, but at least two if there were."""
        return min(max(round(count * servers / self.servers), min(count, 2)), servers)

    def _with_spines(self, pods: int, factor: float) -> dict[str, int]:
        spines = max(round(self.spines * factor), 1)
        keys = {"spines": spines} | ({"pods": pods} if self.pods > 1 else {})
        return keys | (
            {"cores": math.ceil(self.cores * spines / self.spines)} if self.cores else {}
        )

    def _leaves_and_spines(self, leaves: int, leaf_of: Callable[[int], int]) -> list[Tier]:
        """Pods take the leaves in even, consecutive blocks.

        The cores are striped as in a fat tree: spine i of every pod has the same ones.
        """
        leaf = Tier("leaf", leaves, group_of=leaf_of, oversubscription=self.oversubscription)
        if self.pods == 1:
            return [leaf, Tier("spine", width=self.spines)]
        cores, ratio = self.cores or self.spines, self.pod_oversubscription
        return [
            leaf,
            Tier("spine", self.pods, self.spines, None, ratio, "pod_oversubscription"),
            Tier("core", width=cores, stripes=math.gcd(cores, self.spines)),
        ]
