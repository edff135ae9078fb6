"""A fabric of three tiers that is rail-aligned, so that a rail hop may still cross the cores."""

from testbed.plugins import Site, Tier


class RailPods(Site):
    fabric, rail_aligned = "rail_pods", True

    pods: int = 1
    spines: int = 1
    cores: int = 1
    oversubscription: float | None = None
    pod_oversubscription: float | None = None

    def tiers(self):
        def leaf_of(number):
            server, gpu = divmod(number, self.gpus)
            return server * self.pods // self.servers * self.gpus + gpu

        return [
            Tier("tor", self.pods * self.gpus, 1, leaf_of, self.oversubscription),
            Tier("agg", self.pods, self.spines, oversubscription=self.pod_oversubscription),
            Tier("core", width=self.cores),
        ]
