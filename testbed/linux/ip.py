"""Links, addresses, routes and neighbours: what `ip` would do.

`lab.network` builds the hosts and links with it, `lab.queues.links` adds IFB devices, and
`lab.faults` takes ports down.
"""

import socket
import struct
from ipaddress import IPv4Network

from testbed.linux.namespace import Namespace
from testbed.linux.netlink import CREATE, REPLACE, Netlink, attribute, text, u32

_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE, _NEW_NEIGHBOUR, _NEW_RULE = 16, 20, 24, 28, 32
_MAC, _NAME, _MTU, _QUEUE_LENGTH, _LINK_INFO, _NAMESPACE, _GSO_SEGMENTS = 1, 3, 4, 13, 18, 28, 40
_SEND_QUEUES, _RECEIVE_QUEUES = 31, 32
_UP = 1
_OPERATIONAL_STATE, _DORMANT, _RUNNING = 16, 5, 6
MAIN_TABLE = 254


def _link(index: int, flags: int = 0, changed: int = 0) -> bytes:
    return struct.pack("BxHiII", 0, 0, index, flags, changed)


def _mac(address: str) -> bytes:
    return bytes.fromhex(address.replace(":", ""))


def veth_end(index: int, name: str, mtu: int, namespace: Namespace) -> bytes:
    """Encode one end of a veth pair, for `add_veth`."""
    return b"".join(
        (
            _link(index),
            text(_NAME, name),
            u32(_MTU, mtu),
            u32(_NAMESPACE, namespace.fd),
            u32(_GSO_SEGMENTS, 1),  # or TCP would queue 64 kB at a time as one packet
            u32(_SEND_QUEUES, 1),
            u32(_RECEIVE_QUEUES, 1),
        )
    )


def add_veth(netlink: Netlink, one: bytes, other: bytes) -> None:
    """Create a veth pair from two ends that `veth_end` encoded."""
    info = attribute(_LINK_INFO, text(1, "veth"), attribute(2, attribute(1, other)))
    netlink.request(_NEW_LINK, CREATE, one + info)


def add_ifb(netlink: Netlink, index: int, name: str) -> None:
    """Create an IFB device. Packets sent to it pass its qdisc, then go on where they were."""
    settings = text(_NAME, name) + u32(_QUEUE_LENGTH, 1000) + attribute(_LINK_INFO, text(1, "ifb"))
    netlink.request(_NEW_LINK, CREATE, _link(index, _UP, _UP) + settings)


def set_up(netlink: Netlink, index: int) -> None:
    """Bring an interface up, as `ip link set up` does."""
    netlink.request(_NEW_LINK, 0, _link(index, _UP, _UP))


def set_running(netlink: Netlink, index: int, running: bool) -> None:
    """Declare the link up or down, as a link monitor does. Its queues keep their packets."""
    state = attribute(_OPERATIONAL_STATE, bytes([_RUNNING if running else _DORMANT]))
    netlink.request(_NEW_LINK, 0, _link(index) + state)


def set_mac(netlink: Netlink, index: int, mac: str) -> None:
    """Set an interface's MAC address."""
    netlink.request(_NEW_LINK, 0, _link(index) + attribute(_MAC, _mac(mac)))


def add_address(netlink: Netlink, index: int, address: str) -> None:
    """Give an interface an IPv4 address, as a /32."""
    local = attribute(1, socket.inet_aton(address)) + attribute(2, socket.inet_aton(address))
    netlink.request(
        _NEW_ADDRESS, CREATE, struct.pack("4BI", socket.AF_INET, 32, 0, 0, index) + local
    )


def add_rules(netlink: Netlink, address: str, table: int) -> None:
    """Route by `table` the packets marked with its number, and unmarked ones from `address`."""
    to_table, source, priority, mark = 1, 2, 6, 10
    for source_bits, match in (
        (0, u32(priority, 1) + u32(mark, table)),
        (32, u32(priority, 2) + attribute(source, socket.inet_aton(address))),
    ):
        rule = struct.pack("8BI", socket.AF_INET, 0, source_bits, 0, table, 0, 0, to_table, 0)
        netlink.request(_NEW_RULE, CREATE, rule + match)


def set_route(
    netlink: Netlink,
    table: int,
    network: IPv4Network,
    index: int,
    min_timeout_ms: int,
    mtu: int = 0,
) -> None:
    """Add or replace an on-link route, which also carries TCP's minimum timeout and any MTU."""
    lock, path_mtu, min_timeout, first_receive_window = 1, 2, 13, 14
    metrics = u32(lock, 1 << min_timeout) + u32(min_timeout, min_timeout_ms)
    metrics += u32(first_receive_window, 1 << 16)  # packets; so that only congestion limits a flow
    metrics += u32(path_mtu, mtu) if mtu else b""
    static, on_link, unicast = 4, 253, 1
    route = struct.pack(
        "8BI", socket.AF_INET, network.prefixlen, 0, 0, table, static, on_link, unicast, 0
    )
    route += attribute(1, network.network_address.packed) + u32(4, index) + attribute(8, metrics)
    netlink.request(_NEW_ROUTE, REPLACE, route)


def add_neighbour(netlink: Netlink, index: int, ip: str, mac: str) -> None:
    """Add a permanent ARP entry on an interface."""
    permanent = 0x80
    entry = struct.pack("B3xiHBB", socket.AF_INET, index, permanent, 0, 0)
    entry += attribute(1, socket.inet_aton(ip)) + attribute(2, _mac(mac))
    netlink.request(_NEW_NEIGHBOUR, CREATE, entry)
