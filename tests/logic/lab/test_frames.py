"""The fast path against scapy."""

from hypothesis import given
from hypothesis import strategies as st

from testbed.lab.nic.roce import frames, layers
from testbed.lab.nic.roce.frames import Address, Framer

TEMPLATES = layers.templates()
macs = st.binary(min_size=6, max_size=6).map(lambda mac: mac.hex(":"))
ips = st.ip_addresses(v=4).map(str)
psns = st.integers(0, frames.PSN_MASK)
flag_bytes = st.sampled_from([0, frames.ACK_REQUEST, frames.ACK_REQUEST | 5])
addresses = st.builds(
    Address, macs, macs, ips, ips, st.integers(0, 255), st.integers(0, 65535), psns
)


def whole(frame):
    headers, zeros, icrc = frame
    return headers + bytes(zeros) + icrc.to_bytes(4, "little")


@given(addresses, st.sampled_from(frames.OPCODES[:4]), psns, flag_bytes, st.integers(1, 4096))
def test_data_frames_equal_scapys_and_read_back(address, opcode, psn, flags, length):
    fast = whole(Framer(TEMPLATES, address).data(opcode, psn, flags, length, 123_456))
    options = {"psn": psn, "flags": flags, "payload_bytes": length, "write_bytes": 123_456}
    assert fast == bytes(layers.frame(address, opcode, **options))

    tos, ip_length, port, read_opcode, pad, queue_pair, word, _ = frames.FIELDS.unpack_from(fast)
    assert (tos, read_opcode, queue_pair) == (address.tos, opcode, address.queue_pair)
    assert (port, word & frames.PSN_MASK, word >> 24) == (address.source_port, psn, flags)
    assert frames.payload_bytes(ip_length, opcode, pad) == length


@given(addresses, psns, st.sampled_from([frames.ACK_SYNDROME, frames.NAK_SYNDROME]), psns)
def test_feedback_frames_equal_scapys(address, psn, syndrome, msn):
    framer = Framer(TEMPLATES, address)
    reply = layers.frame(address, frames.ACKNOWLEDGE, psn=psn, syndrome=syndrome, msn=msn)
    assert whole(framer.acknowledge(psn, syndrome, msn)) == bytes(reply)
    assert whole(framer.cnp()) == bytes(layers.frame(address, frames.CNP))
    assert len(whole(framer.cnp())) == 74
