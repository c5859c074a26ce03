"""Tiny random-weight models of each family, set up to show that family's quirks."""

from functools import cache

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from headbench.corpora import Corpus
from headbench.tasks import ioi

_SIZE = {"num_hidden_layers": 3, "num_attention_heads": 4, "hidden_size": 32, "max_position_embeddings": 384}
_GROUPED = _SIZE | {"intermediate_size": 48, "num_key_value_heads": 2}
_WINDOWS = {"sliding_window": 7, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}

# Each family's model type, its kind of tokenizer, and its configuration.
FAMILIES = {
    "gpt2": ("gpt2", "bytes", _SIZE),
    "pythia": ("gpt_neox", "bytes", _SIZE | {"intermediate_size": 48}),
    "llama2": ("llama", "pieces", _SIZE | {"intermediate_size": 48}),
    "llama3": ("llama", "bytes", _GROUPED | {"rope_parameters": _LLAMA3_ROPE}),
    "olmo2": ("olmo2", "bytes", _GROUPED),
    "mistral": ("mistral", "pieces", _GROUPED | {"sliding_window": 55}),
    "qwen2": ("qwen2", "no bos", _GROUPED | _WINDOWS | {"use_sliding_window": True}),
    "qwen3": ("qwen3", "no bos", _GROUPED | {"head_dim": 12}),
    "gemma2": (
        "gemma2",
        "pieces",
        _GROUPED
        | _WINDOWS
        | {"head_dim": 12, "query_pre_attn_scalar": 5, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 6.0},
    ),
    "gemma3": ("gemma3_text", "pieces", _GROUPED | _WINDOWS | {"head_dim": 12, "query_pre_attn_scalar": 5}),
    "phi3": ("phi3", "pieces", _GROUPED | {"sliding_window": 55}),
}
_OTHERS = {
    "scaled logits": ("granite", "bytes", _GROUPED | {"logits_scaling": 4.0}),
    "alibi": ("bloom", "bytes", {"n_layer": 2, "n_head": 4, "hidden_size": 32}),
    "2x2": ("gpt2", "bytes", _SIZE | {"num_hidden_layers": 2, "num_attention_heads": 2}),
}


@cache
def tokenizer(kind):
    """`bytes` is like GPT-2's, `pieces` adds a BOS and a leading space like Llama 2's, and `no bos` has none."""
    corpus = Corpus("builtin")
    words = " ".join(f"{ioi.NAMES} {ioi.PLACES} {ioi.THINGS}".split())
    text = [*corpus.passages, *(f" {concept}" for concept in corpus.concepts), *[f" {words}"] * 60]
    backend = Tokenizer(models.BPE())
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    if kind == "pieces":
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.Metaspace(prepend_scheme="first"), pre_tokenizers.Split("\n", "isolated")]
        )
        backend.decoder = decoders.Metaspace(prepend_scheme="first")
        backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
        alphabet = [chr(code) for code in range(33, 127)]
    else:
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1500, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    backend.train_from_iterator(text, trainer)
    start = {} if kind == "no bos" else {"bos_token": "<s>"}
    return tf.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>", **start)


def build(family, folder, seed=0, dtype=torch.float32):
    model_type, kind, settings = (FAMILIES | _OTHERS)[family]
    ids = {"bos_token_id": None if kind == "no bos" else 0, "eos_token_id": 1, "pad_token_id": None}
    config = tf.AutoConfig.for_model(model_type, vocab_size=1536, **ids, **settings)  # padded past the tokenizer
    torch.manual_seed(seed)
    model = tf.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():  # large enough for every head, bias and norm to matter
        for name, parameter in model.named_parameters():
            parameter.add_(
                torch.randn_like(parameter) * (0.1 if parameter.ndim == 1 else 0.3 if "embed" in name else 0.2)
            )
    model.to(dtype).save_pretrained(folder)
    tokenizer(kind).save_pretrained(folder)
    return folder
