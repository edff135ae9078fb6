"""The plug-ins in experiments/plugins, through every verb and on real packets."""

import json
import shutil

import pytest

import testbed
from tests.command import fabriclab
from tests.scenarios import EXPERIMENTS, ROCE_EFFICIENCY, dumbbell, flow

NIC_BYTES_PER_S = 50e9 * ROCE_EFFICIENCY


def through_every_verb(name, tmp_path):
    """Returns the summary, and the plan with the run beside it. The report needs no plug-in."""
    folder = shutil.copytree(EXPERIMENTS / "plugins", tmp_path / "mine")
    scenario, out = folder / f"{name}.yaml", tmp_path / "run"
    assert "The scenario is valid" in fabriclab("check", scenario)
    assert "Emulator checks passed." in fabriclab("run", scenario, "--out", out)
    assert "Planned (line)" in fabriclab("plan", scenario, out)
    plan = json.loads(fabriclab("plan", scenario, out, "--json"))
    (beside,) = plan["runs"]
    for each in beside["workloads"].values():
        assert each["measured_payload_bytes"] == each["planned_payload_bytes"]
        assert each["measured_time_s"] > each["least_time_s"]
    flows = testbed.Result(out).flows
    credits, data = (flows.loc[flows["credits"] == each, "data_packets"].sum() for each in (1, 0))
    for_credits = credits * (114 + 86) / (data * 4178)  # each is a small write, and its ACK
    for row in beside["tiers"]:  # the rest is ACKs
        assert 1 <= row["measured_line_bytes"] / row["planned_line_bytes"] < 1.01 + for_credits

    shutil.rmtree(folder)
    (out / "report.html").unlink()
    fabriclab("report", out)
    summary = testbed.Result(out).summary
    assert "This scenario is code" in summary["warnings"][0]
    assert not any("is a bug" in text for text in summary["warnings"])
    return summary, plan, (out / "report.html").read_text()


def test_a_collective(tmp_path):
    summary, _, page = through_every_verb("reduce", tmp_path)
    job = summary["workloads"]["sum"]
    assert (job["bytes"], job["busbw_Bps"]) == (7 * 16e6, job["algbw_Bps"])
    assert job["time_s"] > 3 * 16e6 / NIC_BYTES_PER_S  # the root takes three buffers
    assert "iteration 0 of sum" in page


def test_a_workload_kind(tmp_path):
    summary, _, page = through_every_verb("parameter_server", tmp_path)
    job = summary["workloads"]["model"]
    assert job["compute_s"] == pytest.approx(510e-6)
    assert job["exposed_communication_s"] > (3 + 1) * 4e6 / NIC_BYTES_PER_S  # the pushes, the pull
    assert "push 3" in page


def test_a_fabric(tmp_path):
    summary, plan, page = through_every_verb("three_tier", tmp_path)
    assert plan["bottleneck"]["tier"] == "east/core links"
    assert summary["workloads"]["experts"]["time_s"] == pytest.approx(
        plan["least_time_s"], rel=0.05
    )
    finding = summary["diagnosis"]["experts"]["findings"][0]
    assert (finding["cause"], "core0" in finding["port"]) == ("oversubscription", True)
    assert finding["set"] == {"sites.east.pod_oversubscription": "1"}
    assert '"label": "core0"' in page


def test_a_sweep_never_reuses_a_run_whose_plugin_may_have_changed(tmp_path):
    folder = shutil.copytree(EXPERIMENTS / "plugins", tmp_path / "mine")
    scenario, code = folder / "parameter_server.yaml", folder / "parameter_server.py"
    first = testbed.sweep(scenario, {"seed": [1]}, out=tmp_path / "first")
    code.write_text(code.read_text().replace("self.update,", "2 * self.update,"))
    second = testbed.sweep(scenario, {"seed": [1]}, out=tmp_path / "second")
    assert second["model.compute_s"][0] - first["model.compute_s"][0] == pytest.approx(10e-6)


def test_a_congestion_control(tmp_path, run):
    scenario = EXPERIMENTS / "plugins/delay-window.yaml"
    assert "The scenario is valid" in fabriclab("check", scenario)
    keys = {"workloads.incast.cc_settings.target": "40us", "scale.shrink": 2, "scale.dilation": 3}
    for target_s, result in ((20e-6, run(scenario)), (40e-6, run(scenario, set=keys))):
        assert result.summary["nic_backend"] == "python"
        port = result.queues.sort_values("bytes").iloc[-1]
        assert port["utilization"] > 0.99
        # Four windows each add a packet a round trip, and overshoot by that for two of them.
        overshoot_bytes = 4 * 2 * 4096 * result.summary["shrink"]
        assert port["depth_p50_bytes"] == pytest.approx(target_s * 12.5e9, abs=overshoot_bytes)
        assert result.sender_samples["window_bytes"].notna().all()


def test_a_congestion_control_that_wastes_the_link_is_blamed(tmp_path, run):
    (plugin := tmp_path / "timid.py").write_text(
        "import testbed.plugins\n"
        "class Timid(testbed.plugins.CongestionControl):\n"
        "  name = 'timid'\n"
        "  def start(self, facts): self.rate_bps = facts.line_rate_bps / 10\n"
    )
    result = run(dumbbell({"w": flow(size="1MB", cc="timid")}, plugins=str(plugin)))
    (found,) = result.summary["diagnosis"]["w"]["findings"]
    assert found["cause"] == "congestion_control"
    assert found["set"]["workloads.w.cc"] == "dcqcn"
