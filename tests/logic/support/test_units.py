import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.support import units
from testbed.support.units import Amount


@pytest.mark.parametrize(
    "text", ["400Gbps", "400 Gb/s", "400G", "400 Gbit/s", "400gbps", "50GB/s", "4e5Mbps", "400GbE"]
)
def test_spellings_of_a_rate(text):
    assert units.rate_bps(text) == 400e9


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.size, "64MB", Amount(64e6, "B")),
        (units.size, "64 mb", Amount(64e6, "B")),
        (units.size, "1MiB", Amount(2**20, "B")),
        (units.size, "1.5 KB", Amount(1500, "B")),
        (units.time_s, "5µs", 5e-6),
        (units.time_s, "5\u202fμs", 5e-6),
        (units.time_s, "1e-3 S", 1e-3),
        (units.time_s, "0", 0),
        (units.distance_m, "100 KM", 1e5),
        (units.fraction, "0.1 %", 0.001),
        (units.fraction, "1e-3", 0.001),
        (units.rate_or_share, "40%", Amount(40, "%")),
    ],
)
def test_other_quantities(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text", "cause"),
    [
        (units.rate_bps, "400", "has no unit"),
        (units.rate_bps, "400GB", "not a unit of rate"),
        (units.rate_bps, "400GBPS", "bits or bytes"),
        (units.size, "64Mb", "bits or bytes"),
        (units.size, "64M", "decimal or binary"),
        (units.size, "1bdp", "only has a meaning on a DCI"),
        (units.size, "80km", "not a unit of size"),
        (units.time_s, "1,5 ms", "decimals or thousands"),
        (units.time_s, "-1s", "negative"),
        (units.time_s, "1e400s", "too large"),
        (units.distance_m, "far", "not a number"),
        (units.fraction, "0.5", "has no unit"),
        (units.fraction, "101%", "more than 100%"),
    ],
)
def test_refusals_name_their_cause(parse, text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)


@given(st.floats(1e-12, 1e15))
def test_writing_a_quantity_loses_nothing(value):
    assert units.rate_bps(units.exactly(value, "bps")) == value
    assert units.time_s(units.exactly(value, "s")) == value
    assert units.size(units.exactly(value, "B")).value == value


def test_rounding_for_people():
    assert units.roughly(0.00180812, "s") == "1.808 ms"
    assert units.roughly(999.99e6, "bps") == "1 Gbps"
    assert units.roughly(0, "B") == "0 B"
    assert units.roughly(None, "s") == "-"
