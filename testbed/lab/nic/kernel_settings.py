"""A queue pair's settings in the fixed-point numbers of our module, for `lab.nic.kernel_nic`."""

from testbed.contract.connections import (
    DcqcnSettings,
    NsccSettings,
    RoceSettings,
    SwiftSettings,
)
from testbed.linux import fabric_nic as abi
from testbed.linux.fabric_nic import Settings

_LARGEST_SETTING, _WIDEST = 2**60, 2**56
_PERIODIC_SHARE = 0.15


def settings_for(roce: RoceSettings, first_psn: int, paths: int, line_rate: int) -> Settings:
    """Give the settings of a queue pair that has this many paths, and this rate over them all."""
    recovery = "uet" if roce.uet else "selective_repeat" if roce.selective else "go_back_n"
    numbers = {
        "path_mtu": roce.path_mtu,
        "ack_every": roce.ack_every,
        "window": roce.window or 0,
        "paths": paths,
        "recovery": abi.RECOVERIES.index(recovery),
        "control": abi.CONTROLS.index("none"),
        "first_psn": first_psn,
        "line_rate": line_rate,
        "timeout": roce.timeout,
        "longest_timeout": roce.longest_timeout,
        "retries": roce.retries,
        "give_up_after": roce.give_up_after,
        "reordering": roce.reordering,
    }
    if roce.dcqcn:
        numbers |= _of_dcqcn(roce.dcqcn, line_rate)
    if roce.swift:
        numbers |= _of_swift(roce.swift)
    if uet := roce.uet:
        numbers |= {"balance": abi.BALANCES.index(uet.balance), "freeze": uet.freeze}
        numbers |= {"window": uet.span} | (_of_nscc(uet.nscc, line_rate) if uet.nscc else {})
    return Settings(**{key: min(n, _LARGEST_SETTING) for key, n in numbers.items()})  # or endless


def _of_dcqcn(dcqcn: DcqcnSettings, line_rate: int) -> dict[str, int]:
    def share(rate: float) -> int:
        return max(1, round(min(rate / line_rate, 1) * abi.LINE_RATE))

    return vars(dcqcn) | {
        "control": abi.CONTROLS.index("dcqcn"),
        "g": round(dcqcn.g * abi.ONE),
        "additive_increase": share(dcqcn.additive_increase),
        "hyper_increase": share(dcqcn.hyper_increase),
        "min_rate": share(dcqcn.min_rate),
        "max_cut": round(dcqcn.max_cut * abi.ONE),
    }


def _of_swift(swift: SwiftSettings) -> dict[str, int]:
    return swift.delays._asdict() | {
        "control": abi.CONTROLS.index("swift"),
        "swift_packet": max(round(swift.packet * abi.FINE), 1),
        "swift_gain": round(swift.packet * swift.boost * abi.FINE),
        "swift_range": swift.range,
        "swift_beta": round(swift.beta * swift.boost * abi.ONE),
        "swift_max_cut": round(swift.max_cut * abi.ONE),
    }


def _of_nscc(nscc: NsccSettings, line_rate: int) -> dict[str, int]:
    scale = line_rate * nscc.delays.site_rtt / 1e9 / nscc.reference_bdp
    gain = nscc.packet * scale * nscc.boost * abi.FINE
    return nscc.delays._asdict() | {
        "control": abi.CONTROLS.index("nscc"),
        "nscc_gain": min(round(gain), _WIDEST),
        "nscc_periodic_gain": min(round(_PERIODIC_SHARE * gain * nscc.boost), _WIDEST),
        "nscc_fast_gain": round(scale / 4 * abi.ONE),
        "reference_rtt": nscc.reference_rtt,
        "idle_delay": nscc.idle_delay,
        "damping": nscc.damping,
    }
