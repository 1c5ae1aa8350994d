"""Triage's part of `model check`, and an owner's labelled file."""

import pytest

from hushgate.client import Failure
from hushgate.exam.labels import read_labelled
from hushgate.exam.triage import read_batches
from tests.support.standins.model import sort_each
from tests.support.triaging import cheap

ROWS = [('Sign this, "today"; thanks', "actionable"), ("Lunch?", "no")]


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "labels").write_bytes(text.encode(encoding))
        return read_labelled(tmp_path / "labels")

    return read


@pytest.mark.parametrize(
    "text",
    [
        'Yes\tSign this, "today"; thanks\nNo\tLunch?\n',
        'Message\tCategory\r\n"Sign this, ""today""; thanks"\tActionable\r\n\t\r\nLunch?\tNO\r\n',
        '\ufeffid,Label,Text\r\n7,1,"Sign this, ""today""; thanks"\r\n8,0,Lunch?',
        'text;label\n"Sign this, ""today""; thanks";yes\nLunch?;no\n',
        '"Sign this, ""today""; thanks", yes\nLunch?, no\n',
        '{"text": "Sign this, \\"today\\"; thanks", "label": true}\n\n{"Text": "Lunch?", "label": 0, "author": null}',
    ],
)
def test_a_labelled_file_is_read_as_people_save_them(read, text):
    assert [(row.text, row.label) for row in read(text)] == ROWS


def test_a_quote_at_the_start_of_an_unquoted_tsv_cell_is_text(read):
    assert [row.text for row in read('no\tHi\nyes\t"Now" means now\nno\tOK')] == ["Hi", '"Now" means now', "OK"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("text,label\nhi,yes\nho,maybe\n", "line 3: 'maybe' is not a label"),
        ("label,text\nyes,one, two\n", "line 2: it has too many columns"),
        ('text,label\n"open,yes\n', "check its quotes"),
        ("text,label\n,yes\n", "line 2: it has no `text`"),
        ("text,label\n", "holds no messages"),
        ("what,kind\nhi,yes\n", "must name the columns"),
        ('[{"text": "hi", "label": "no"}]', "line 1: write one JSON object a line"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, text, complaint):
    with pytest.raises(Failure, match=complaint):
        read(text)


def test_labelled_messages_give_precision_and_recall(hushgate, classifier):
    hushgate.configure(**cheap(classifier, about_me="I sign things."))
    rows = ["yes,actionable a", "yes,noise b", "yes,babble c", "yes,fyi d", "no,actionable e", "no,noise f"]
    (hushgate.folder / "mine.csv").write_text("\n".join(rows))
    result = hushgate("model", "check", "--labelled", "mine.csv")

    assert "right           2 of 6 messages of mine.csv" in result.out
    assert "actionable      precision 50.0% of 2 chosen, recall 25.0% of 4 labelled" in result.out
    assert "lost as noise   1 actionable message\nfailed calls    1 of 6" in result.out and result.status == 1
    assert all("I sign things." in call.prompt for call in classifier.calls) and not hushgate.data.exists()


def test_a_seed_draws_the_same_sample_again(hushgate, classifier):
    hushgate.configure(**cheap(classifier))
    (hushgate.folder / "mine.tsv").write_text("\n".join(f"fyi\tfyi {number}" for number in range(100)))
    for seed in ("1", "1", "2"):
        options = ("--sample", "5", "--seed", seed, "--batch", "5", "--json")
        marks = hushgate.ok("model", "check", "--labelled", "mine.tsv", *options).json
    first, again, other = (call.turn for call in classifier.calls)
    assert first == again != other
    assert marks["scores"]["fyi"] == {"labelled": 5, "chosen": 5, "precision": 1, "recall": 1}


def test_the_exam_has_triage_scenarios_which_a_right_model_passes_and_a_wrong_one_fails(hushgate, classifier):
    hushgate.configure(**cheap(classifier))
    labels = {row.text: row.label for batch in read_batches() for row in batch.messages}
    classifier.sorter = sort_each(lambda text: "noise" if labels[text] == "no" else labels[text])
    assert hushgate.ok("model", "check", "--json").json["triage"]["right"] == len(labels)

    classifier.sorter = sort_each(lambda text: "noise")
    result = hushgate("model", "check", "--only", "failing")
    assert result.status == 1 and "expected actionable, got noise: Billing" in result.out


def test_a_dead_classifier_stops_the_exam_with_the_cause(hushgate, classifier):
    hushgate.configure(**cheap(classifier))
    classifier.go_down()
    assert hushgate("model", "check").complaint.endswith("could not start: the model's server cannot be reached")
