"""Strategies that damage a valid document, in its structure or in its bytes."""

import copy

from hypothesis import strategies as st

_NUMBERS = ["0", "1", "2", "3", "7", "64", "-1", "0.5", "1e-3", "1e-17", "5000", "1e9", "1e18"]
_UNITS = ["", "", "B", "kB", "GB", "bps", "Gbps", "ns", "ms", "min", "m", "km", "%", "pkt", "bdp"]
_WORDS = ["", " ", "true", "off", "null", "all", "*", "nan", "inf", "1/0", "0-3", "3-0", "1,5"]
_WORDS += ["é", "²", "\0", "\ud800", "a b", "..", "/", "x" * 300, "9" * 30, "9" * 5000, "1e999"]
_WORDS += ["east", "west/*", "east/0", "east/0/0", "east/storage", "dci/metro/0", "1000000000"]
_MARKS = [bytes([byte]) for byte in b"{}[]:,&*!|>%@`-#'\"\\ \n\r\t\0019e./\xb5\xff"]
_MARKS += [b"<<: ", b"\xef\xbb\xbf", b"\xff\xfe", b"\n---\n", b"? ", b"\\U", b"9" * 400]

QUANTITIES = st.builds(str.__add__, st.sampled_from(_NUMBERS), st.sampled_from(_UNITS))
SCALARS = QUANTITIES | st.sampled_from(_WORDS)
_VALUES = SCALARS | st.sampled_from(
    [None, True, 0, 1.5, [], {}, [[]], [None], {"a": {}}, ["0", "1"]]
)


def entries(tree, path=()):
    """Everything inside it, with its path."""
    inside = tree.items() if isinstance(tree, dict) else ()
    for key, value in enumerate(tree) if isinstance(tree, list) else inside:
        yield (*path, key), value
        yield from entries(value, (*path, key))


def restructured(documents):
    """One of them with entries removed, rescaled, replaced, or brought in from the others."""
    known = [entry for document in documents for entry in entries(document)]

    @st.composite
    def one(draw):
        rng = draw(st.randoms(use_true_random=True))  # spreads evenly over a large document
        tree = copy.deepcopy(rng.choice(documents))
        for _ in range(rng.choice([1, 1, 2, 3])):
            path, old = rng.choice([*entries(tree)] or [(("version",), None)])
            holder, key = tree, path[-1]
            for part in path[:-1]:
                holder = holder[part]
            match rng.choice(["remove", "replace", "rescale", "rescale", "swap", "graft", "graft"]):
                case "remove" if old is not None:
                    del holder[key]
                case "rescale" if not isinstance(old, dict | list):
                    holder[key] = rng.choice(_NUMBERS) + str(old).lstrip("0123456789.")
                case "swap":
                    alike = [value for at, value in known if at[-1] == key] or [old]
                    holder[key] = copy.deepcopy(rng.choice(alike))
                case "graft" if isinstance(holder, dict):
                    alike = [e for e in known if len(e[0]) == len(path) and e[0][0] == path[0]]
                    at, value = rng.choice(alike or known)
                    holder[str(at[-1])] = copy.deepcopy(value)
                case _:
                    holder[key] = copy.deepcopy(draw(_VALUES))
        return tree

    return one()


@st.composite
def garbled(draw, texts):
    """One of them as bytes, with stretches cut, repeated or overwritten."""
    rng = draw(st.randoms(use_true_random=True))
    data = rng.choice(texts).encode(rng.choice(["utf-8"] * 7 + ["utf-16"]))
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.choice(_MARKS), rng.choice(_MARKS), data[source : source + 30]])
        data = data[:at] + new + data[at + rng.choice([0, 0, 1, 1, 2, 12, 200]) :]
    return data
