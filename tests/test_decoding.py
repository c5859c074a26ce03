"""Generation checks guesses at the next tokens, which must change only how many passes it takes."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from headbench import Bench, Head
from headbench.engine.decoding import Reader
from headbench.engine.guessing import Guesser
from tests.stock import Stock

HEADS = [Head(0, 1), Head(2, 2)]


def sampled(stock, prompt, steps, edit, temperature, seed):
    """One whole pass for each token."""
    new, generator = [], torch.Generator().manual_seed(seed)
    for _ in range(steps):
        logits = stock.logits([*prompt, *new], edit)[-1]
        gumbel = -torch.empty(len(logits), dtype=torch.float64).exponential_(generator=generator).log()
        new.append(int((logits + temperature * gumbel).argmax()))
    return new


@pytest.mark.parametrize("temperature", [0, 0.05, 1])
@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_long_continuations_are_those_of_a_plain_loop(folder, monkeypatch, family, temperature):
    bench, stock, passes, read = Bench(folder(family), cache=False), Stock(folder(family)), [], Reader.read
    monkeypatch.setattr(Reader, "read", lambda *arguments: passes.append(1) or read(*arguments))
    result = bench.generate("The cat sat on", HEADS, method="zero", max_tokens=40, temperature=temperature, seed=5)
    zero = stock.knocking_out(HEADS, lambda _: torch.zeros(3, 4, 1))
    for ours, edit in ((result.intact.tokens, None), (result.ablated.tokens, zero)):
        assert ours == sampled(stock, result.prompt_tokens, len(ours), edit, temperature, 5)
    if family == "gpt2" and temperature < 1:  # this one soon repeats itself
        assert len(passes) < len(result.intact.tokens) - 1


def test_guesses_may_run_past_the_end_of_the_context(folder):
    bench, stock = Bench(folder("gpt2"), cache=False), Stock(folder("gpt2"))
    result = bench.generate(" the" * (bench.info.context - 4), max_tokens=20)
    assert result.intact.tokens == stock.generate(result.prompt_tokens, 4)


@given(st.lists(st.integers(0, 99), min_size=1, max_size=8, unique=True), st.integers(1, 12))
def test_a_text_that_repeats_is_guessed_to_go_on_repeating(period, count):
    assert Guesser(period * 2).ahead(count) == [period[-1], *(period * 12)[: count - 1]]
