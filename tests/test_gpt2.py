"""The published figures, on GPT-2's real weights."""

import json
from pathlib import Path

import pytest

from headbench import Head
from headbench.session import Session
from headbench.verification import checks
from headbench.verification.reference import Reference


def test_the_textbook_induction_heads_come_first(gpt2):
    score = gpt2.score("induction")
    assert set(map(str, score.ranking()[:5])) == {"5.5", "6.9", "5.1", "7.10", "7.2"}
    assert all(score.at(head).value > 0.8 for head in score.ranking()[:5])


def test_the_top_ten_are_redundant(gpt2):
    result = gpt2.knockout("top10:induction", method="task-mean", control=False)
    assert 0.4 < result.baseline < 0.65
    assert 7.5 < result.joint.value < 8.5
    assert 0.5 < result.sum_of_singles < 1.0


def test_head_0_3_matters_under_pooled_means_only(gpt2):
    result = gpt2.methods("0.3", n=4)
    assert result.hurts_under == ["mean", "task-mean"] and result.agree is False


def test_real_weights_agree_with_transformer_lens(gpt2):
    reference, heads = Reference("gpt2"), [Head(7, 7), Head(8, 1)]
    for name in ("token", "concept"):
        score = gpt2.score(name, n=2)
        theirs = sum(reference.copying(record, heads) for record in gpt2.prompts()) / 2
        assert [score.mean[head] for head in heads] == pytest.approx(theirs.tolist(), abs=1e-6)
    assert checks.knockout(gpt2, [Head(5, 1), Head(6, 9)], method="resample", n=2).difference(reference) < 1e-3


def test_the_concept_lens_reads_new_york(gpt2):
    # The top twelve of each copying score at n = 512, which takes minutes to measure.
    concept = "7.7,6.9,7.1,7.2,8.6,6.10,5.0,4.6,3.10,5.9,8.2,2.10"
    token = "8.1,7.2,5.1,6.9,11.8,5.0,7.10,9.11,7.7,10.8,5.5,8.5"
    read = [
        {w.text.strip() for w in gpt2.lens("She moved to New York", heads).readings[0].layers[7]}
        for heads in (concept, token)
    ]
    assert read[0] & {"Manhattan", "Brooklyn"}
    assert "York" in read[1]


def test_the_model_solves_ioi_through_its_name_movers(gpt2):
    result = gpt2.knockout("7.3,7.9,8.6,8.10", task="ioi", method="position-mean", n=8, control=False)
    assert result.settings["metric"] == "logit-diff"
    assert result.baseline > 2 and result.joint.effect > 1
    assert len({len(record["tokens"]) for record in gpt2.prompts()}) == 1


def test_emoji_and_chinese_are_never_split(gpt2):
    text = "猫 🦜 猫 🦜 猫 🦜 猫"
    assert "".join(gpt2.tokenize(text).pieces[1:]) == text
    *partial, final = gpt2.generate.stream(text, max_tokens=9)
    assert all("\ufffd" not in result.intact.text for result in partial)
    assert "🦜" in final.intact.text


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[1] / "sessions").glob("*.yaml")), ids=lambda p: p.name)
def test_the_example_sessions_open(path, gpt2):
    session = Session.load(path)
    assert session.mismatch(gpt2.info) is None
    assert session.for_model(gpt2.info).heads


def test_an_answer_that_should_be_glued_is_pointed_out(gpt2, tmp_path):
    lists = ["Monday, Tuesday, Wednesday, Thursday", "May, June, July, August", "one, two, three, four", "A, B, C, D"]
    rows = [dict(zip(("prompt", "answer"), text.rsplit(" ", 1), strict=True)) for text in lists]
    for glued, outlier in ((False, 5), (True, None)):
        last = {"prompt": "the windowpane, the windowpane, the window", "answer": "pane"}
        (tmp_path / "rows.json").write_text(json.dumps([*rows, last | {"glued": glued}]))
        assert gpt2.knockout([], task=tmp_path / "rows.json").outlier == outlier
