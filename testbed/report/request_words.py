"""Puts a change request's verdict into words, for the terminal and for `report.request`."""

from collections.abc import Iterator

from testbed.report import changes
from testbed.results.request import RequestCase, RequestDocument, TestedCondition


def finding(document: RequestDocument) -> str:
    """Say who gains and who loses, on the scenarios as they are."""
    usual = {case.name: result for case in document.cases if (result := case.conditions[0].result)}
    return f"The proposal is {changes.verdicts(usual)}."


def label(document: RequestDocument, case: RequestCase, condition: TestedCondition) -> str:
    """Name a condition, with its scenario if there are several."""
    return f"{case.name}, {condition.name.lower()}" if document.cases[1:] else condition.name


def unmet(document: RequestDocument) -> dict[str, list[str]]:
    """Give each requirement that the proposal misses, with the scenarios on which it does."""
    found: dict[str, list[str]] = {}
    for case in document.cases:
        result = case.conditions[0].result
        for text, met in result.requirements.items() if result else ():
            found |= {} if met else {text: [*found.get(text, []), case.name]}
    return found


def warnings(document: RequestDocument) -> Iterator[str]:
    """Yield what speaks against the change: missed requirements, and losses that stress reveals."""
    for text, names in unmet(document).items():
        yield f"On {changes.some(names)}, the proposal does not meet the requirement: {text}."
    yield from document.warnings
    for case in document.cases:
        usual = case.conditions[0].result
        for each in case.conditions:
            if not (usual and each.result):
                continue
            yield from (f"{label(document, case, each)}: {text}" for text in each.result.findings)
            worse = [
                name
                for name, entry in each.result.metrics.items()
                if entry.headline and entry.verdict == "worse" != usual.metrics[name].verdict
            ]
            if worse:
                named = changes.some(worse)
                yield f"{label(document, case, each)}: the proposal is then worse for {named}."
