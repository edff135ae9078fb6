"""A seeded generator of small, valid scenarios that between them use every key.

It knows the rules of docs/scenarios.md, docs/policies.md and docs/workloads.md, and never asks the
planner. So a scenario that is refused shows a fault in the planner, or in those pages.
"""

import itertools
import random

from tests import generated_jobs
from tests.scenarios import EXPERIMENTS

ALGORITHMS = {
    "all_reduce": ["ring", "tree", "halving_doubling", "hierarchical"],
    "all_gather": ["ring"],
    "reduce_scatter": ["ring"],
    "all_to_all": ["direct"],
    "broadcast": ["ring", "tree"],
    "send_recv": ["ring"],
}
DCQCN = {
    "preset": ["nvidia", "paper"],
    "g": ["1/256", "1/16"],
    "cnp_interval": ["4us", "50us"],
    "cnp_scope": ["port", "queue_pair"],
    "cut_interval": ["4us", "20us"],
    "alpha_timer": ["1us", "55us"],
    "increase_timer": ["55us", "300us"],
    "byte_counter": ["1MB", "10MB"],
    "fast_recovery_steps": [1, 5],
    "additive_increase": ["40Mbps", "1Gbps"],
    "hyper_increase": ["200Mbps", "5Gbps"],
    "min_rate": ["100Mbps", "1Gbps"],
    "max_cut": ["25%", "50%"],
    "clamp_target": [True, False],
}
TIMING = {key: ["2us", "9us"] for key in ("launch", "nvlink_hop", "network_hop", "message_gap")}
TIMING |= {
    f"{key}_rate": ["10GB/s", "40GB/s"]
    for key in ("channel", "ll128_channel", "nvls", "p2p", "relayed_p2p")
}
NCCL = {
    "buffer": ["1MiB", "16MiB"],
    "algorithm": ["ring", ["ring", "tree"]],
    "protocol": ["simple", ["ll", "simple"], ["ll128", "simple"]],
    "min_channels": [1, 2],
    "max_channels": [2, 4],
    "p2p_chunk": ["64KiB", "512KiB"],
}
SWIFT = {"target": ["10us", "40us"], "range": ["0us", "200us"], "beta": [0.5], "max_cut": ["30%"]}
UET = {"balance": ["reps", "oblivious", "none"], "connections": [2], "ack_every": [1, 8]}
NSCC = {"target": ["5us", "30us"], "network_rtt": ["12us", "100us"]}
DSCPS = {"cnp": 48, "fast": 26, "bulk": 10, "default": 0}


def scenario(seed):
    return generated_jobs.scenario(seed) if seed % 8 == 7 else of_any_kind(seed)


def of_any_kind(seed):
    return _Generator(seed).scenario()


class _Generator:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.version = self.one(1, 2)
        self.shrink = self.one(1, 1, 4, 16)
        self.stock = self.chance(0.1)
        self.flow_control = None if self.stock else self.one(None, None, "pfc", "credits")
        self.pools = not self.stock and self.flow_control != "credits"
        self.plugin = self.chance(0.06)
        self.python_nic = self.stock or self.plugin or self.chance(0.1)
        self.shares_nics = self.chance(0.15)
        self.jobs = self.one(1, 1, 2, 3)

    def one(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def some(self, probability, /, **choices):
        return {key: self.one(*own) for key, own in choices.items() if self.chance(probability)}

    def size(self, least_kB, most_kB):
        """A size that is about this much after shrinking."""
        return f"{round(self.shrink * 1000 * self.random.uniform(least_kB, most_kB))}B"

    def scenario(self):
        names = ["east", "west", "north"][: self.one(1, 2, 2, 2, 3)]
        self.side = self.chance(0.15)
        self.sites = {name: self.site(with_border=len(names) > 1) for name in names}
        pairs = [*itertools.pairwise(names), *[("east", "north")] * self.chance(0.4)]
        self.dcis = {f"d{n}": self.dci(*two) for n, two in enumerate(pairs) if two[1] in names}
        if self.side and names[1:]:
            self.dcis["side"] = self.dci("east", "west") | {"network": "front"}
        self.classes = [name for name in DSCPS if name == "default" or self.chance(0.55)]
        self.lossless = {name for name in self.classes if self.chance(0.7)}
        self.strict = {name for name in self.classes if self.chance(0.8 if name == "cnp" else 0.1)}
        found = {"version": self.version, "seed": self.seed, "scale": {"shrink": self.shrink}}
        found |= {"sites": self.sites, "dci": self.dcis, "policy": self.policy()}
        found["workloads"] = workloads = {}
        for number in range(self.jobs):
            workloads[f"w{number}"] = self.workload(first=not number)
        found |= self.some(0.2, mtu=[1500, 9000], warmup=["5us"], stagger=["30us"])
        found |= self.some(0.15 * bool(self.flow_control), pause_watchdog=["200us", "5ms"])
        if self.chance(0.3):
            found["events"] = self.events(found["policy"])
            found |= self.some(0.5, detection=["20us", "300us"])
        if self.stock:
            found["queues"] = "stock"
        elif self.python_nic:
            found["nic_backend"] = "python"
            found["scale"] |= self.some(0.3, batch=[1, 4])
        else:
            found |= self.some(0.1, queues=["switch"], nic_backend=["kernel"])
            found["scale"] |= self.some(0.1, dilation=[2, 10])
        if self.plugin:
            found["plugins"] = [str(EXPERIMENTS / "plugins/delay_window.py")]
        return found

    def site(self, with_border):
        fabric, gpus = self.one("single", "rail", "flat"), self.one(1, 1, 2, 3)
        site = {"fabric": fabric, "servers": self.one(2, 2, 3), "gpus": gpus}
        site["nic"] = self.one("25Gbps", "100Gbps", "200Gbps", "400Gbps")
        site |= self.some(0.25, planes=[2], gpus_per_rank=[4])
        site |= self.some(0.5, buffer=[self.size(400, 4000)])
        if fabric != "single":
            site |= self.some(0.4, spines=[2, 3], oversubscription=[1, 2, 4])
            site |= self.some(0.2 * (fabric == "flat"), leaves=[1, 2])
        if self.shares_nics and gpus > 1:
            site["nics"] = 1
        if fabric != "single" and self.chance(0.4):
            site = self.one(self.with_pods, self.as_graph)(site)
        if not self.stock and self.chance(0.25):
            site["routing"] = routing = self.one("ecmp", "flowlet", "adaptive", "adaptive")
            site |= self.some(0.5 * (routing == "flowlet"), flowlet_gap=["5us", "100us"])
        if self.chance(0.15):
            site["server"] = self.one("dgx_a100", "dgx_h100", "dgx_b200")
        elif gpus > 1 and (self.shares_nics or self.chance(0.4)):  # TCP behind one NIC needs it
            site["scale_up"] = self.one("100GB/s", "450GB/s")
            site |= self.some(
                0.4 * (site["fabric"] == "rail" and "nics" not in site), rail_hop=[True, False]
            )
        if self.version == 2 and self.chance(0.15):
            site["timing"] = self.some(0.4, **TIMING)
        if self.flow_control == "credits":
            site["flow_control"] = "credits"
        elif not self.flow_control:
            site |= self.some(0.15, host_bus=["100Gbps", "400Gbps"])
        if self.pools and self.chance(0.3):
            roles = dict.fromkeys(("leaf", "spine", "border", "switch"), (self.size(4000, 9000),))
            site["shared_buffer"] = self.some(0.6, **roles) or self.size(4000, 9000)
            site.pop("buffer", None)
        if (
            with_border
            and fabric != "single"
            and "border_switches" not in site
            and self.chance(0.4)
        ):
            key = "shared_buffer" if self.pools and self.chance(0.4) else "buffer"
            site["border"] = {"count": self.one(1, 2)} | self.some(0.3, uplink=["400Gbps"])
            site["border"] |= self.some(0.5, **{key: [self.size(4000, 9000)]})
        if self.chance(0.2):
            site["nodes"] = {"store": {"count": self.one(1, 2)} | self.some(0.5, nic=["100Gbps"])}
            if "links" in site:
                site["links"].append(["store/*", "tor0"])
        if self.side:
            site["networks"] = {"front": {"nic": "50Gbps"}}
            site["nodes"] = site.get("nodes", {}) | {"admin": {"network": "front"}}
        return site

    def with_pods(self, site):
        site = site | {"servers": 4, "pods": 2} | self.some(0.5, pod_oversubscription=[1, 2])
        site |= {"leaves": self.one(2, 4)} if site["fabric"] == "flat" else {}
        return site | self.some(0.5, cores=[site.get("spines", 2) * self.one(1, 2)])

    def as_graph(self, site):
        site = {k: v for k, v in site.items() if k not in ("spines", "leaves", "oversubscription")}
        links = [["0/*", "tor0"], *([f"{n}/*", "tor1"] for n in range(1, site["servers"]))]
        for tor, up in itertools.product(("tor0", "tor1"), ("up0", "up1")):
            link = {"between": [tor, up]} | self.some(0.6, rate=["100Gbps", "400Gbps"])
            links.append(link | self.some(0.2, count=[2]))
        site |= self.some(0.4, switches=[["tor0", "tor1", "up0", "up1"]])
        site |= self.some(0.4, border_switches=[["up1"], ["up0", "up1"]])
        return site | {"fabric": "graph", "links": links}

    def dci(self, *between):
        dci = {"between": list(between), "rate": self.one("100Gbps", "400Gbps", "800Gbps")}
        dci["distance"] = self.one("300m", "2km", "10km", "40km", "200km", ["5km", "8km"])
        if isinstance(dci["distance"], str):
            dci |= self.some(0.35, circuits=[2, 3])
        dci |= self.some(0.5, buffer=[self.size(500, 8000)])
        dci |= self.some(0.12, fiber=["hcf"], jitter=["2us"], mtu=[1400], loss=["0.01%", "0.1%"])
        dci |= self.some(0.12, encryption=["macsec", "64B"])
        if self.flow_control == "credits" and self.chance(0.7):
            dci["flow_control"] = "credits"
        if self.chance(0.1):
            excess = self.one("queue", "drop")
            dci["limit"] = {"rate": "50Gbps", "burst": self.size(200, 900), "excess": excess}
        return dci

    def ramp(self):
        ramp = {"min": self.size(20, 60), "max": self.size(80, 300)}
        return ramp | self.some(0.6, probability=["5%", "50%"])

    def treatment(self, name, often):
        keys = {"strict": True} if name in self.strict else self.some(0.6, weight=[1, 5, 40])
        keys |= self.some(0.2 * often, cap=["60%", "20Gbps"], buffer=["20%"])
        if self.chance(0.8 * often):
            keys["ecn"] = self.ramp() | self.some(0.3 * (not self.stock), at=["dequeue"])
        if not self.stock:
            keys |= self.some(0.15 * often, wred=[self.ramp()])
            keys |= self.some(0.5 * often * (not self.flow_control), trim=[True])
        if self.pools:
            keys |= self.some(0.3 * often, alpha=["1/4", 2], reserve=[self.size(5, 10)])
        if self.flow_control == "pfc" and name in self.lossless:
            thresholds = {"enabled": True, "xoff": self.size(40, 60), "xon": self.size(10, 30)}
            keys["pfc"] = self.one(True, True, thresholds)
            keys |= self.some(0.3, headroom=["100%", "50km", self.size(30, 60)])
        return keys

    def policy(self):
        classes = {name: {"dscp": DSCPS[name]} | self.treatment(name, 0.6) for name in self.classes}
        for number, (name, entry) in enumerate(classes.items()):
            entry |= self.some(0.1, queue=[7 - number])
            if self.dcis and self.chance(0.3):
                entry["dci"] = self.treatment(name, 0.8)
            for role in ("leaf", "spine", "core", "border"):
                if self.chance(0.1):
                    entry[role] = self.treatment(name, 0.6)
            if self.chance(0.1):
                planes = {"planes": 0} if self.any_site("planes") else {}
                circuits = (
                    {"circuits": 0} if any("circuits" in d for d in self.dcis.values()) else {}
                )
                if planes | circuits:
                    entry["pin"] = planes | circuits | {"fallback": self.one("any", "none")}
        policy = {"version": self.version, "classes": classes}
        policy |= self.some(0.1 * self.pools, shared_buffer=[self.size(6000, 9000)])
        if self.flow_control != "credits" and self.chance(0.15):
            match = {"from": ["east"], "to": [*self.sites], "dscp": [0, 26]}
            match = self.some(0.4, **match) | self.one(
                {"protocol": "roce"}, {"protocol": "uet"}, {"port": 2049}
            )
            policy["edge"] = [match | {"remark": self.one(*self.classes)}]
        return policy | self.some(0.08, domains=[{"all": [*self.sites], "some": ["east/0"]}])

    def any_site(self, key):
        return any(key in site for site in self.sites.values())

    def events(self, policy):
        site = self.one(*self.sites)
        nic = "nic0" if "nics" in self.sites[site] else "0"
        parts = [f"{site}/0/{nic}", f"{site}/1", *(f"dci/{name}/0" for name in self.dcis)]
        if "planes" in self.sites[site]:
            parts.append(f"{site}/plane1")
        elif self.sites[site].get("spines", 1) > 1:
            parts.append(f"{site}/spine0")
        if "planes" not in self.sites[site]:
            parts += [f"{site}/core0"] * 2 * ("pods" in self.sites[site])
            parts += [f"{site}/up0", f"{site}/tor1>{site}/up0"] * ("links" in self.sites[site])
        part, at_us = self.one(*parts), self.one(0, 10, 40, 150)
        worse = self.one(
            {"rate": "30%"},
            {"rate": "10Gbps" if self.sites[site]["nic"] != "25Gbps" else "1Gbps"},
            {"rate": "80%", "loss": "0.1%"},
        )
        events = [{"at": f"{at_us}us"} | self.one({"fail": part}, {"degrade": part, **worse})]
        if "fail" in events[0] or self.chance(0.4):
            events.append({"at": f"{at_us + self.one(30, 400)}us", "restore": part})
        if not self.stock and self.chance(0.3):
            kept = {key: policy[key] for key in ("shared_buffer",) if key in policy}
            later = {n: {"dscp": DSCPS[n]} | self.treatment(n, 0.6) for n in self.classes}
            events.append({"at": "60us", "policy": kept | {"classes": later}})
        return events

    def sending(self):
        keys = self.some(0.7, **{"class": self.classes}) or self.some(0.2, dscp=[10, 33])
        if self.chance(0.25):
            keys |= {"transport": "tcp", "cc": self.one("cubic", "reno", "dctcp", "bbr")}
            return keys | self.some(0.3, tcp=[{"sockets": 2}, {"port": 2049}], ecn=[True])
        if not self.python_nic and self.chance(0.3):
            keys |= {"transport": "uet", "cc": self.one("nscc", "nscc", "nscc", "none")}
            uet = self.some(0.3, **UET) | self.some(0.1, timeout=["4ms"])
            return keys | {"uet": uet | self.some(0.2 * (keys["cc"] == "nscc"), **NSCC)}
        keys |= {"transport": "roce", "cc": self.one("dcqcn", "dcqcn", "swift", "none")}
        if self.plugin:
            keys |= {"cc": "delay_window"} | self.some(0.5, cc_settings=[{"target": "40us"}])
        elif keys["cc"] == "dcqcn" and self.chance(0.3):
            keys["dcqcn"] = self.some(0.3, **DCQCN)
        elif keys["cc"] == "swift" and self.chance(0.5):
            keys["swift"] = self.some(0.4, **SWIFT)
        roce = self.some(0.15, queue_pairs=[2, 4], ack_every=[1, 32], window=[self.size(150, 900)])
        roce |= self.some(0.1, retries=[5, 7], timeout=["4ms"])
        roce |= self.some(0.15, retransmission=["backoff", "adaptive", "fixed"])
        roce |= self.one({}, {}, {}, {"spray": True}, {"recovery": "selective_repeat"})
        return keys | ({"roce": roce} if roce else {})

    def workload(self, first):
        kinds = [self.pair] * 5 + [self.collective] * 3 + [self.training, self.graph]
        keys = self.command() if not first and self.chance(0.06) else self.one(*kinds)()
        if keys["kind"] != "command":
            keys |= self.sending()
            if self.dcis and self.chance(0.1):
                keys["dci"] = self.sending()
        if "nccl" in keys and keys["transport"] == "roce" and not {"roce", "dci"} & keys.keys():
            keys["nccl"] |= self.some(0.5, queue_pairs=[2], timeout=[14, 20], retries=[6])
        if not first and "duration" in keys and self.chance(0.3) and keys["kind"] != "flow":
            keys["until"] = "w0"
            del keys["duration"]
            return keys
        return keys | self.some(0.25, start=["20us", "200us"])

    def ends(self):
        one, other = self.one(*self.sites), self.one(*self.sites)
        if self.side and "north" not in (one, other) and self.chance(0.5):
            on_side = {"to": f"{other}/0/0", "network": "front"}
            return {"from": f"{one}/1/0"} | self.one(on_side, {"to": f"{other}/admin/0"})
        targets = [
            f"{other}/0/0",
            *[f"{other}/store/0"] * ("store" in self.sites[other].get("nodes", ())),
        ]
        sources = [f"{one}/1/0", f"{one}/1/*", *[f"{one}/*"] * (one != other)]
        return {"from": self.one(*sources), "to": self.one(*targets)}

    def pair(self):
        kind = self.one("flow", "flow", "flow", "checkpoint", "dataset", "serving", "probe")
        keys = {"kind": kind} | self.ends()
        timed = {"duration": self.one("1500us", "2ms")}
        if kind == "flow":
            return keys | (
                timed if self.shrink > 1 and self.chance(0.3) else {"size": self.size(50, 3000)}
            )
        if kind == "serving":
            keys |= {"requests_per_second": 20_000, "response": self.size(10, 150)}
            keys |= self.some(0.4, request=[self.size(1, 20)], service=["5us"])
        elif kind == "probe":
            keys |= self.some(0.4, size=[self.size(0.1, 1)], period=["50us"])
        else:
            keys |= {"size": self.size(50, 600), "period": self.one("300us", "1ms")}
        return keys | (timed if self.chance(0.3) else {"count": self.one(2, 5)})

    def ranked(self):
        keys = self.one(
            {}, {}, {"ranks": ["east"]}, {"ranks": ["east/0/0", f"{[*self.sites][-1]}/1/0"]}
        )
        if self.jobs == 1 and self.chance(0.4):  # a number takes GPUs that no other job has
            keys = {"ranks": 2} | self.some(0.5, within=[["east"]])
            keys |= self.some(0.7, placement=["packed", "scattered", "random"])
        keys |= self.some(0.3, iterations=[2]) | self.some(0.2, library=["nccl", "ideal"])
        if keys.get("library", "nccl" if self.version == 2 else "ideal") == "nccl":
            keys |= self.some(0.4, nccl=[self.some(0.3, **NCCL)])
        return keys

    def tuning(self, kind):
        keys = self.some(0.3, algorithm=ALGORITHMS[kind])
        return keys | self.some(0.15, channels=[1, 2], chunk=[self.size(30, 100)])

    def collective(self):
        kind = self.one("all_reduce", "all_reduce", *ALGORITHMS)
        return {"kind": kind, "size": self.size(100, 1500)} | self.ranked() | self.tuning(kind)

    def unevenness(self):
        return self.some(0.25, jitter=["10%"], slow=[{"rank": 1, "factor": 1.5}])

    def training(self):
        keys = {"kind": "training", "layers": self.one(2, 4)} | self.ranked() | self.unevenness()
        keys |= {"gradients_per_layer": self.size(100, 400), "compute_per_layer": "40us"}
        if self.chance(0.3):
            del keys["compute_per_layer"]
            keys |= {"model": "gpt3_13b", "gpu": self.one("a100", "h100"), "tokens": 64}
            keys |= self.some(0.5, efficiency=["45%"])
        keys |= self.some(0.3, bucket=[self.size(150, 500)], sync=["blocking", "overlapped"])
        if keys.get("ranks") == 2 or len(keys.get("ranks", ())) == 2:
            keys["pipeline"] = {"stages": 2, "microbatches": 3, "activations": self.size(50, 200)}
            return keys
        return keys | self.tuning("all_reduce")

    def graph(self):
        steps = {"work": {"compute": "30us"} | self.some(0.3, ranks=[[0]], after=[[]])}
        for number in range(self.one(1, 2)):
            kind = self.one(*ALGORITHMS)
            step = {"kind": kind, "size": self.size(100, 600)} | self.tuning(kind)
            step |= self.one({}, {}, {"ranks": [0, 1]}, {"groups": [[1, 0]]})
            steps[f"s{number}"] = step | self.some(0.3, after=[[], "work"])
        keys = {"kind": "graph", "steps": steps} | self.ranked() | self.unevenness()
        if "ranks" not in keys and not {"ranks", "groups"} & steps["s0"].keys():
            steps["s0"] |= self.some(0.5, per=["site"])
        return keys

    def command(self):
        keys = {"kind": "command", "host": "east/0/0", "run": "ping -c 2 -i 0.002 -q {east/1/0}"}
        keys |= self.some(0.5, directory=["."]) | self.some(0.5 * self.side, network=["front"])
        keys |= self.one({"timeout": "10s"}, {"duration": "1ms"}, {"duration": "300us"})
        return keys | self.one({}, {"class": self.one(*self.classes)}, {"dscp": 10})
