"""From a name to a checked model on a device."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from headbench import model_names
from headbench.engine import hub
from headbench.engine.model import Model
from headbench.engine.selfcheck import Mismatch, checked_model
from headbench.engine.tokenizer import Tokenizer
from headbench.errors import HeadbenchError, unknown
from headbench.progress import OnProgress, Progress
from headbench.results import ModelInfo

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load(
    name: str, revision: str | None, device: str, dtype: str, on_progress: OnProgress
) -> tuple[Model, ModelInfo]:
    if dtype not in DTYPES:
        raise unknown("dtype", dtype, DTYPES)
    place = _device(device)
    name = model_names.resolve(name)
    on_progress(Progress(f"loading {name}"))
    with _quiet():
        folder = hub.locate(name, revision)
        config = _config(name, folder)
        folder = hub.complete(name, revision, folder, on_progress)
        on_progress(Progress(f"loading {name}"))
        stock, tokenizer = _read(name, folder, place, DTYPES[dtype])
        try:
            model = checked_model(stock, tokenizer)
        except Mismatch as error:
            raise HeadbenchError(f"the {config.model_type} architecture is not supported: {error}") from error
        except FloatingPointError as error:
            remedy = "its weights may be damaged" if dtype == "float32" else "use --dtype float32"
            raise HeadbenchError(f"{name} gives NaN in {dtype}; {remedy}") from error
    commit = None if Path(name).is_absolute() else folder.name
    weights = commit or _fingerprint(folder)
    info = ModelInfo(
        name, commit, model.shape, model.context, str(model.device), dtype, weights, revision or "main"
    )
    return model, info


def _device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count))
    kind, _, index = name.partition(":")
    if kind not in present or not (index.isdecimal() or name == kind):
        raise unknown("device", name, ["auto", *present])
    if int(index or 0) >= present[kind]:
        raise HeadbenchError(
            f"there is no device {name}: torch {torch.__version__} sees {present[kind]} of that kind; "
            "use --device auto"
        )
    return torch.device(name)


def _config(name: str, folder: Path) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise HeadbenchError(f"cannot read the configuration of {name}: {_first_line(error)}") from error
    architecture = (config.architectures or [f"{config.model_type}ForCausalLM"])[0]
    if not architecture.endswith(("ForCausalLM", "LMHeadModel")):
        raise HeadbenchError(f"{name} is a {architecture}; headbench needs a causal language model")
    if not getattr(config, "num_attention_heads", None):
        raise HeadbenchError(f"{name} is a {architecture}, which has no attention heads")
    return config


def _read(name: str, folder: Path, device: torch.device, dtype: torch.dtype) -> tuple[Any, Tokenizer]:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        stock, loading = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=dtype,
            device_map=device,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:
        raise HeadbenchError(f"cannot load {name}: {_first_line(error)}") from error
    if missing := sorted(loading["missing_keys"]):  # transformers would fill these with random numbers
        raise HeadbenchError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    return stock.eval().requires_grad_(False), Tokenizer(tokenizer, stock.config)


def _fingerprint(folder: Path) -> str:
    """Changes whenever a model's file does. The change time catches a copy that keeps the old dates."""
    files = [
        file
        for file in sorted(folder.iterdir())
        if file.suffix in (".safetensors", ".bin", ".json", ".model")
    ]
    stamps = [(file.name, (s := file.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for file in files]
    return hashlib.sha256(repr((str(folder), stamps)).encode()).hexdigest()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back the libraries' own bars and advice while loading."""
    logging = transformers.utils.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
