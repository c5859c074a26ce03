"""Cached scores for the first colours, found before torch is imported."""

from contextlib import suppress

from headbench import hub, model_names
from headbench.catalogue import FULL_SAMPLE
from headbench.corpora import Corpus
from headbench.errors import HeadbenchError
from headbench.heads import Shape
from headbench.model_names import ModelSpec
from headbench.results import Score
from headbench.store import Store
from headbench.tally import Tally


def cached_scores(spec: ModelSpec, seed: int) -> dict[str, Score]:
    """The induction and copying scores on the built-in data, as far as earlier runs took them."""
    name, corpus, found = model_names.resolve(spec.model), Corpus("builtin"), {}
    with suppress(HeadbenchError, OSError):  # loading the model will say what is wrong
        store = Store.of(hub.fingerprint(name, hub.locate(name, spec.revision, download=False)), spec)
        keys = {
            "induction": seed,
            "token": corpus.span_key(seed, concepts=False),
            "concept": corpus.span_key(seed, concepts=True),
        }
        for score, key in keys.items():
            if (samples := store.get([score, key])) is not None:
                found[score] = Tally(score, Shape(*samples.shape[1:]), {"seed": seed}).add(samples[:FULL_SAMPLE])
    return found
