"""Pipeline rules as OpenFlow 1.3 messages."""

from ipaddress import IPv4Network
from typing import Any

from controllers.pipeline import CLASSIFY_TABLE, ROUTE_TABLE, Classify, Route, Rule

_IPV4 = 0x0800

# Open vSwitch's select groups hash with a random key and split unevenly over most bucket counts.
# Its bundle action takes a seed, and highest-random-weight hashing is even for any count.
_HIGHEST_RANDOM_WEIGHT = 1
_ADDRESSES_AND_PORTS = 3  # NX_HASH_FIELDS_SYMMETRIC_L3L4_UDP
_MEMBERS_ARE_PORTS = 2  # NXM_OF_IN_PORT


def flow_mod(datapath: Any, rule: Rule) -> Any:
    if isinstance(rule, Classify):
        return _classify(datapath, rule)
    return _route(datapath, rule)


def _classify(datapath: Any, rule: Classify) -> Any:
    parser = datapath.ofproto_parser
    fields = {} if rule.dscp is None else {"ip_dscp": rule.dscp}
    return parser.OFPFlowMod(
        datapath,
        table_id=CLASSIFY_TABLE,
        priority=len(fields),
        match=parser.OFPMatch(eth_type=_IPV4, **fields),
        instructions=[
            _apply(datapath, parser.OFPActionSetQueue(rule.queue)),
            parser.OFPInstructionGotoTable(ROUTE_TABLE),
        ],
    )


def _route(datapath: Any, rule: Route) -> Any:
    parser = datapath.ofproto_parser
    prefix = IPv4Network(rule.prefix)
    if len(rule.ports) == 1:
        action = parser.OFPActionOutput(rule.ports[0])
    else:
        action = parser.NXActionBundle(
            algorithm=_HIGHEST_RANDOM_WEIGHT,
            fields=_ADDRESSES_AND_PORTS,
            basis=rule.hash_basis,
            slave_type=_MEMBERS_ARE_PORTS,
            n_slaves=len(rule.ports),
            ofs_nbits=0,
            dst=0,
            slaves=list(rule.ports),
        )
    return parser.OFPFlowMod(
        datapath,
        table_id=ROUTE_TABLE,
        priority=prefix.prefixlen,
        match=parser.OFPMatch(
            eth_type=_IPV4, ipv4_dst=(str(prefix.network_address), str(prefix.netmask))
        ),
        instructions=[_apply(datapath, action)],
    )


def _apply(datapath: Any, action: Any) -> Any:
    return datapath.ofproto_parser.OFPInstructionActions(
        datapath.ofproto.OFPIT_APPLY_ACTIONS, [action]
    )
