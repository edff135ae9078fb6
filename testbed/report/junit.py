"""Writes comparisons as JUnit XML. It has a failure or an error exactly where `passed` is false."""

from collections.abc import Mapping
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from testbed.report import changes
from testbed.results.comparison import ComparisonDocument

FILE = "junit.xml"


def text(cases: Mapping[str, ComparisonDocument]) -> str:
    """Give a suite for each scenario, with a test for each requirement and headline metric."""
    root = Element("testsuites", name="fabriclab compare")
    root.extend(_suite(changes.one_line(name), each) for name, each in cases.items())
    for element in (root, *root):
        counts = {"tests": "testcase", "failures": "failure", "errors": "error"}
        element.attrib |= {key: str(len([*element.iter(tag)])) for key, tag in counts.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _suite(name: str, document: ComparisonDocument) -> Element:
    suite = Element("testsuite", name=name)

    def add(test: str, output: str, problem: str | None = None) -> None:
        own = SubElement(suite, "testcase", classname=name, name=changes.one_line(test))
        if problem:
            SubElement(own, problem, message=changes.one_line(output))
        SubElement(own, "system-out").text = changes.one_line(output)

    for candidate in document.candidates:
        told = {
            metric: "{} goes from {} to {} ({}, 95% interval {}): {}.".format(
                *changes.cells(metric, entry)
            )
            for metric, entry in candidate.metrics.items()
        }
        for gate, met in candidate.requirements.items():
            figures = [told[metric] for metric in changes.named_in([gate], told)]
            output = " ".join(["Met." if met else "Not met.", *figures, *candidate.findings])
            add(f"{candidate.name}: {gate}", output, None if met else "failure")
        for metric, entry in candidate.metrics.items():
            if entry.headline:
                add(f"{candidate.name}: {metric}", told[metric])
    for run, error in document.errors.items():
        add(f"run {run}", error, "error")
    if document.warnings:
        SubElement(suite, "system-err").text = "\n".join(map(changes.one_line, document.warnings))
    return suite
