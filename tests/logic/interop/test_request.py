"""The page of a change request, and the input of `request`."""

import pytest

import testbed
from testbed.batch.assessment import Outcome, assess
from testbed.report import request, request_words
from testbed.results.metrics import LOWER, Metric
from testbed.results.request import RequestDocument
from tests.browser import chromium, sheets, show

MARKUP = "<script>document.title='x'</script>"


def entry(ratio):
    pairs = [(Outcome(1), Outcome(ratio + seed / 1000)) for seed in range(3)]
    return assess(Metric("", (), LOWER, workload="w"), pairs, 0.02, 1)


def document(many, words, ratios=(0.5, 0.5, 0.5)):
    """A request in which every list has `many` entries, made of these words."""
    texts = [f"{n} {words}" for n in range(many)]
    conditions = [
        {
            "name": name,
            "how": words,
            "command": words,
            "warnings": texts,
            "result": {
                "name": words,
                "metrics": {f"{text[:100]}.time_s": entry(ratio) for text in texts},
                "findings": texts[1:],
                "requirements": dict.fromkeys(texts, True),
            },
        }
        for name, ratio in zip(
            ("As it is", "A circuit lost", "Twice the load"), ratios, strict=True
        )
    ]
    keys = [{"key": text, "today": text, "proposed": text} for text in texts]
    script = {"file": "change.sh", "how": "Run it.", "lines": texts}
    lists = dict.fromkeys(("files", "warnings", "notes", "not_modelled"), texts)
    case = {"about": words, "changes": keys, "conditions": conditions, "scale": texts}
    return RequestDocument(
        format=1,
        date="2026-01-01",
        version="1",
        today=words,
        proposed=words,
        seeds=3,
        margin=0.02,
        cases=[case | {"name": text} for text in texts[:6]],
        switch={"vendor": "junos", "apply": script, "rollback": script, **lists}
        | {"effects": {text: [text] for text in texts}},
        warnings=texts[1:],
    )


@pytest.mark.browser
def test_any_request_prints_on_three_sheets_and_users_text_stays_text(tmp_path):
    with chromium() as browser:
        for words in (MARKUP, "x", "some more words " * 7, "some more words " * 99, "n" * 900):
            request.page(document(40, words)).write(file := tmp_path / "report.html")
            show(browser, file)
            shown = browser.find_element("tag name", "main").text
            assert sheets(browser) <= 3, words[:200]
            assert browser.title.startswith("Change request")
            assert (MARKUP in shown) == (words == MARKUP)
            assert "of its 40 lines. Use the file." in shown
        for many, words in ((4, "some more words " * 7), (9, "some words"), (2, "n" * 900)):
            request.page(document(many, words)).write(file)
            show(browser, file)
            assert sheets(browser) <= 3, (many, words[:200])


def test_a_long_script_is_shown_whole_if_there_is_room():
    short = document(1, "w")
    short.switch.apply.lines = [f"line {number}" for number in range(50)]
    blocks = (block for section in request.page(short).sections for block in section.blocks)
    assert any(getattr(block, "text", "").endswith("line 49") for block in blocks)


def test_a_loss_that_only_stress_reveals_is_warned_of():
    assert list(request_words.warnings(document(1, "w"))) == []
    assert list(request_words.warnings(document(1, "w", (0.5, 2, 0.5)))) == [
        "A circuit lost: the proposal is then worse for 0 w.time_s."
    ]


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((), {}, "not the directory of a finished compare or tune"),
        (("cumulos", "x"), {}, "Did you mean 'cumulus'"),
        (("junos",), {}, "A rollback needs them"),
        ((), {"port": "swp1"}, "vendor and files"),
        (("sonic", "x"), {"buffer": "4MB"}, "their own sizes"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, arguments, options, cause):
    with pytest.raises(testbed.InputError, match=cause):
        testbed.change_request(tmp_path, *arguments, out=tmp_path / "o", **options)
    assert not (tmp_path / "o").exists()
