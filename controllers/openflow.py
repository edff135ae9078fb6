"""Pipeline rules as OpenFlow 1.3 messages."""

from ipaddress import IPv4Network
from typing import Any, NamedTuple

from controllers import pipeline
from controllers.pipeline import SPRAY_PORTS, Classify, Deal, Route, Rule, Spray

_IPV4, _UDP = 0x0800, 17

# Open vSwitch's select groups hash with a random key and split unevenly over most bucket counts.
# Its bundle action takes a seed, and highest-random-weight hashing is even for any count.
_HIGHEST_RANDOM_WEIGHT = 1
_ADDRESSES_AND_PORTS = 3  # NX_HASH_FIELDS_SYMMETRIC_L3L4_UDP
_MEMBERS_ARE_PORTS = 2  # NXM_OF_IN_PORT
_CHOSEN, _FIRST_CHOICE = "reg0", "reg1"
_PORT_BITS = 15  # offset 0, length 16
_NO_PORT = 0xFFFF


class _Entry(NamedTuple):
    table: int
    priority: int
    match: dict[str, Any]
    actions: list[Any]
    next_table: int | None = None


def flow_mod(datapath: Any, rule: Rule, *, remove: bool = False) -> Any:
    parser, constants = datapath.ofproto_parser, datapath.ofproto
    entry = _entry(parser, rule)
    instructions = [parser.OFPInstructionActions(constants.OFPIT_APPLY_ACTIONS, entry.actions)]
    if entry.next_table:
        instructions.append(parser.OFPInstructionGotoTable(entry.next_table))
    return parser.OFPFlowMod(
        datapath,
        command=constants.OFPFC_DELETE_STRICT if remove else constants.OFPFC_ADD,
        table_id=entry.table,
        priority=entry.priority,
        out_port=constants.OFPP_ANY,
        out_group=constants.OFPG_ANY,
        match=parser.OFPMatch(eth_type=_IPV4, **entry.match),
        instructions=instructions,
    )


def _entry(parser: Any, rule: Rule) -> _Entry:
    if isinstance(rule, Classify):
        match = {} if rule.dscp is None else {"ip_dscp": rule.dscp}
        # Forgetting the input port lets a rerouted packet leave the way it came.
        forget = parser.NXActionRegLoad(ofs_nbits=_PORT_BITS, dst="in_port_nxm", value=0)
        actions = [parser.OFPActionSetQueue(rule.queue), forget]
        return _Entry(pipeline.CLASSIFY_TABLE, len(match), match, actions, pipeline.ROUTE_TABLE)
    if isinstance(rule, Route | Spray):
        return _route(parser, rule)
    if isinstance(rule, Deal):
        dealt = {"metadata": rule.group, "ip_proto": _UDP, "udp_src": rule.source_port}
        return _Entry(pipeline.DEAL_TABLE, 0, dealt, [parser.OFPActionOutput(rule.port)])
    return _Entry(
        pipeline.LAST_RESORT_TABLE, 0, {_CHOSEN: _NO_PORT}, [_output_to(parser, _FIRST_CHOICE)]
    )


def _route(parser: Any, rule: Route | Spray) -> _Entry:
    prefix, table = IPv4Network(rule.prefix), pipeline.ROUTE_TABLE
    match: dict[str, Any] = {"ipv4_dst": (str(prefix.network_address), str(prefix.netmask))}
    priority = 2 * prefix.prefixlen
    if isinstance(rule, Spray):
        match |= {"ip_proto": _UDP, "udp_src": (SPRAY_PORTS.start, SPRAY_PORTS.start)}
        actions = [parser.OFPActionSetField(metadata=rule.group)]
        return _Entry(table, priority + 1, match, actions, pipeline.DEAL_TABLE)
    if len(rule.ports) == 1:
        return _Entry(table, priority, match, [parser.OFPActionOutput(rule.ports[0])])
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
    return _Entry(table, priority, match, actions, pipeline.LAST_RESORT_TABLE)


def _output_to(parser: Any, register: str) -> Any:
    return parser.NXActionOutputReg(ofs_nbits=_PORT_BITS, src=register, max_len=0)
