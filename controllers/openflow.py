"""Encodes the rules of `controllers.pipeline` as OpenFlow 1.3 messages, for `controllers.app`."""

import enum
from ipaddress import IPv4Network
from typing import Any, NamedTuple

from controllers.edge import (
    COUNTER_KINDS,
    AdmitRule,
    BlockRule,
    ReceiverLookup,
    Remark,
    RuleCounter,
    SenderLookup,
)
from controllers.pipeline import SPRAY_PORTS, Classify, RouteRule, Rule, Spray, SprayBucket
from controllers.policy import MOST_DOMAINS, MOST_RULES, UDP


class FlowTable(enum.IntEnum):
    """The flow tables of a switch, in the order in which a packet meets them."""

    SENDER, RECEIVER, DOMAIN, REMARK, CLASSIFY, ROUTE, SPRAY, LAST_RESORT, UNUSED = range(9)


_IPV4 = 0x0800
_COUNTED = 1 << 48

# Open vSwitch's select groups hash with a random key and split unevenly over most bucket counts.
# Its bundle action takes a seed, and highest-random-weight hashing is even for any count.
_HIGHEST_RANDOM_WEIGHT = 1
_ADDRESSES_AND_PORTS = 3  # NX_HASH_FIELDS_SYMMETRIC_L3L4_UDP
_MEMBERS_ARE_PORTS = 2  # NXM_OF_IN_PORT
_CHOSEN, _FIRST_CHOICE, _PATHS = "reg0", "reg1", "reg2"
_FROM_RULES, _TO_RULES, _FROM_DOMAINS, _TO_DOMAINS = "reg3", "reg4", "reg5", "reg6"
_PORT_BITS = 15  # offset 0, length 16
_NO_PORT = 0xFFFF


class _Entry(NamedTuple):
    table: FlowTable
    priority: int
    match: dict[str, Any]
    actions: list[Any]
    next_table: FlowTable | None = None


def flow_mod(datapath: Any, rule: Rule, *, remove: bool = False) -> Any:
    """Make the message that installs a rule, or that removes it."""
    parser, constants = datapath.ofproto_parser, datapath.ofproto
    entry = _entry(parser, constants, rule)
    instructions = [parser.OFPInstructionActions(constants.OFPIT_APPLY_ACTIONS, entry.actions)]
    if entry.next_table:
        instructions.append(parser.OFPInstructionGotoTable(entry.next_table))
    return parser.OFPFlowMod(
        datapath,
        cookie=_cookie(getattr(rule, "counter", None)),
        command=constants.OFPFC_DELETE_STRICT if remove else constants.OFPFC_ADD,
        table_id=entry.table,
        priority=entry.priority,
        out_port=constants.OFPP_ANY,
        out_group=constants.OFPG_ANY,
        flags=constants.OFPFF_RESET_COUNTS,
        match=parser.OFPMatch(eth_type=_IPV4, **entry.match),
        instructions=instructions,
    )


def counter_refresh(datapath: Any, serial: int) -> Any:
    """Make a flow-mod that no packet meets, to bring the rules' counters up to date.

    Any change of rules makes Open vSwitch fetch the kernel's counts.
    """
    return datapath.ofproto_parser.OFPFlowMod(datapath, cookie=serial, table_id=FlowTable.UNUSED)


def counter_requests(datapath: Any) -> list[Any]:
    """Make the requests for the counted rules' statistics and for the count of blocked packets."""
    parser = datapath.ofproto_parser
    return [
        parser.OFPFlowStatsRequest(datapath, cookie=_COUNTED, cookie_mask=_COUNTED),
        parser.OFPPortStatsRequest(datapath, port_no=datapath.ofproto.OFPP_LOCAL),
    ]


def counter_of(cookie: int) -> RuleCounter:
    """Decode the counter that a rule's cookie names."""
    return RuleCounter(cookie >> 16 & 0xFFFF_FFFF, COUNTER_KINDS[cookie >> 8 & 0xFF], cookie & 0xFF)


def _cookie(counter: RuleCounter | None) -> int:
    if not counter:
        return 0
    return _COUNTED | counter.policy << 16 | COUNTER_KINDS.index(counter.kind) << 8 | counter.number


def _entry(parser: Any, constants: Any, rule: Rule) -> _Entry:
    if isinstance(rule, SenderLookup | ReceiverLookup):
        return _lookup(parser, rule)
    if isinstance(rule, AdmitRule):
        both = _having(rule.domain, _FROM_DOMAINS, _TO_DOMAINS)
        priority = 0 if rule.domain is None else 2 * MOST_DOMAINS - rule.domain
        return _Entry(FlowTable.DOMAIN, priority, both, [], FlowTable.REMARK)
    if isinstance(rule, BlockRule):
        # The bridge's own port has no address, so it discards too, and its count is never late.
        discard = [parser.OFPActionOutput(constants.OFPP_LOCAL)]
        own = _having(rule.domain, _FROM_DOMAINS)
        return _Entry(FlowTable.DOMAIN, MOST_DOMAINS - rule.domain, own, discard)
    if isinstance(rule, Remark):
        if rule.rule is None:
            return _Entry(FlowTable.REMARK, 0, {}, [], FlowTable.CLASSIFY)
        match = _having(rule.rule, _FROM_RULES, _TO_RULES) | dict(rule.match)
        remark = _set(parser, {"ip_dscp": rule.dscp})
        return _Entry(FlowTable.REMARK, MOST_RULES - rule.rule, match, remark, FlowTable.CLASSIFY)
    if isinstance(rule, Classify):
        match = {} if rule.dscp is None else {"ip_dscp": rule.dscp}
        # Forgetting the input port lets a rerouted packet leave the way it came.
        forget = parser.NXActionRegLoad(ofs_nbits=_PORT_BITS, dst="in_port_nxm", value=0)
        actions = [parser.OFPActionSetQueue(rule.queue), forget]
        actions += _set(parser, {_PATHS: rule.paths})
        return _Entry(FlowTable.CLASSIFY, len(match), match, actions, FlowTable.ROUTE)
    if isinstance(rule, RouteRule | Spray):
        return _route(parser, rule)
    if isinstance(rule, SprayBucket):
        bucket = {"metadata": rule.group, "ip_proto": UDP, "udp_src": rule.source_port}
        return _Entry(FlowTable.SPRAY, 0, bucket, [parser.OFPActionOutput(rule.port)])
    return _Entry(
        FlowTable.LAST_RESORT, 0, {_CHOSEN: _NO_PORT}, [_output_to(parser, _FIRST_CHOICE)]
    )


def _lookup(parser: Any, rule: SenderLookup | ReceiverLookup) -> _Entry:
    if isinstance(rule, ReceiverLookup):
        match = {"ipv4_dst": rule.address} if rule.address else {}
        found = _set(parser, {_TO_RULES: rule.rules, _TO_DOMAINS: rule.domains})
        return _Entry(FlowTable.RECEIVER, len(match), match, found, FlowTable.DOMAIN)
    if rule.port is None:
        return _Entry(FlowTable.SENDER, 0, {}, [], FlowTable.CLASSIFY)
    found = _set(parser, {_FROM_RULES: rule.rules, _FROM_DOMAINS: rule.domains})
    return _Entry(FlowTable.SENDER, 1, {"in_port": rule.port}, found, FlowTable.RECEIVER)


def _route(parser: Any, rule: RouteRule | Spray) -> _Entry:
    prefix = IPv4Network(rule.prefix)
    match = {"ipv4_dst": (str(prefix.network_address), str(prefix.netmask)), _PATHS: rule.paths}
    priority = 2 * prefix.prefixlen
    if isinstance(rule, Spray):
        match |= {"ip_proto": UDP, "udp_src": (SPRAY_PORTS.start, SPRAY_PORTS.start)}
        group = _set(parser, {"metadata": rule.group})
        return _Entry(FlowTable.ROUTE, priority + 1, match, group, FlowTable.SPRAY)
    if rule.mark or len(rule.ports) == 1:
        marking = _set(parser, {"pkt_mark": rule.mark} if rule.mark else {})
        output = parser.OFPActionOutput(rule.ports[0])
        return _Entry(FlowTable.ROUTE, priority, match, [*marking, output])
    choose = parser.NXActionBundleLoad(
        algorithm=_HIGHEST_RANDOM_WEIGHT,
        fields=_ADDRESSES_AND_PORTS,
        basis=rule.hash_basis,
        slave_type=_MEMBERS_ARE_PORTS,
        n_slaves=len(rule.ports),
        ofs_nbits=_PORT_BITS,
        dst=_CHOSEN,
        slaves=list(rule.ports),
    )
    spare = parser.NXActionRegLoad(ofs_nbits=_PORT_BITS, dst=_FIRST_CHOICE, value=rule.ports[0])
    actions = [choose, _output_to(parser, _CHOSEN), spare]
    return _Entry(FlowTable.ROUTE, priority, match, actions, FlowTable.LAST_RESORT)


def _having(bit: int | None, *registers: str) -> dict[str, Any]:
    return {} if bit is None else dict.fromkeys(registers, (1 << bit, 1 << bit))


def _set(parser: Any, fields: dict[str, int]) -> list[Any]:
    return [parser.OFPActionSetField(**{name: value}) for name, value in fields.items()]


def _output_to(parser: Any, register: str) -> Any:
    return parser.NXActionOutputReg(ofs_nbits=_PORT_BITS, src=register, max_len=0)
