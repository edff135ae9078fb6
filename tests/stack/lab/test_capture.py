import subprocess

import pytest
from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP
from scapy.utils import rdpcap

from testbed.lab.nic.roce import frames, layers
from testbed.lab.nic.roce.frames import Address
from tests.scenarios import dumbbell, flow, marking_at


def tshark(file, *arguments):
    command = ["tshark", "-r", file, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def built_afresh(packet):
    """Have scapy build a frame from the few fields that may differ between frames."""
    ip, bth = packet[IP], packet[BTH]
    address = Address(packet.src, packet.dst, ip.src, ip.dst, ip.tos, ip.sport, bth.dqpn)
    fields = {"psn": bth.psn, "flags": bth.ackreq << 7}
    if AETH in packet:
        fields |= {"syndrome": packet[AETH].syndrome, "msn": packet[AETH].msn}
    elif bth.opcode != frames.CNP:
        fields["payload_bytes"] = len(packet.load) - bth.padcount
        fields["write_bytes"] = packet[layers.RETH].length if layers.RETH in packet else 0
    return layers.frame(address, bth.opcode, **fields)


@pytest.mark.parametrize("backend", ["kernel", "python"])
def test_the_capture_is_well_formed_rocev2_and_every_byte_is_scapys(run, backend):
    workloads = {"w": flow("east/*", size="300001B"), "small": flow("west/0", "east/0", size="5B")}
    dci = {"distance": "100m", "loss": "2%"}
    scenario = dumbbell(workloads, senders=2, dci=dci, classes=marking_at("20kB"))
    result = run(scenario | {"nic_backend": backend}, pcap="link")
    file = result.directory / "link.pcap"

    count = result.links.query("role == 'dci'")["sent"].sum()
    fields = ["-Tfields", "-einfiniband.bth.opcode", "-einfiniband.aeth.syndrome"]
    rows = [line.split("\t") for line in tshark(file, "-Yinfiniband", *fields)]
    assert len(rows) == count
    assert {int(opcode) for opcode, _ in rows} == set(frames.OPCODES)
    assert {int(syndrome) for _, syndrome in rows if syndrome} == {0x1F, 0x60}
    trouble = "!infiniband || _ws.malformed || _ws.expert.severity >= error"
    assert tshark(file, "-oip.check_checksum:TRUE", "-Y", trouble) == []

    packets = rdpcap(str(file))
    assert any(packet[IP].tos & 3 == frames.CE for packet in packets)
    for packet in packets:
        assert bytes(built_afresh(packet)) == packet.original
    times = [float(packet.time) for packet in packets]
    assert times == sorted(times)
    assert times[-1] == pytest.approx(result.summary["duration_s"], abs=5e-6)


def test_tcp_sends_no_frame_larger_than_the_mtu(run):
    result = run(dumbbell({"w": flow(size="2MB", transport="tcp")}, mtu=1500), pcap="link")
    sizes = list(map(int, tshark(result.directory / "link.pcap", "-Tfields", "-eframe.len")))
    assert max(sizes) == 1514
    assert sizes.count(1514) >= 2e6 // 1448
