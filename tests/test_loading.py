"""Models that we have never seen: right answers, or a refusal that names the cause."""

import errno
import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers as tf
from accelerate import init_empty_weights
from safetensors.torch import load_file, save_file

from headbench import Bench, Head, HeadbenchError
from headbench.engine import placement
from headbench.engine.ablation import ablate
from headbench.engine.decoding import Reader
from headbench.engine.model import Model
from headbench.engine.patching import patch_each_head
from headbench.engine.replacement import Replacement
from headbench.engine.tokenizer import Tokenizer
from headbench.model_names import resolve, same_model
from tests import tiny

GB = 10**9
CPU, GPU0, GPU1 = torch.device("cpu"), torch.device("cuda", 0), torch.device("cuda", 1)


@pytest.fixture
def hub(monkeypatch, tmp_path, folder):
    """A Hub of our own on this machine, which notes what is asked of it."""
    repos = {"own/tiny": {file.name: file.read_bytes() for file in Path(folder("gpt2")).iterdir()}}
    for name, config in {
        "own/encoder": tf.BertConfig(architectures=["BertForMaskedLM"]),
        "own/mamba": tf.MambaConfig(),
    }.items():
        repos[name] = repos["own/tiny"] | {"config.json": config.to_json_string().encode()}
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            parts = self.path.partition("?")[0].removeprefix("/api/models").strip("/").split("/")
            name, headers, status, body = "/".join(parts[:2]), {"X-Repo-Commit": "a" * 40}, 200, b""
            if name not in repos:
                status, headers = (
                    (403, {"X-Error-Code": "GatedRepo"})
                    if name == "own/gated"
                    else (404, {"X-Error-Code": "RepoNotFound"})
                )
            elif parts[3:4] not in ([], ["main"], ["a" * 40]):
                status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
            elif parts[2:3] == ["resolve"]:
                body, headers["ETag"] = repos[name][parts[4]], f'"{hashlib.sha1(repos[name][parts[4]]).hexdigest()}"'
            elif parts[2:3] == ["tree"]:
                body = json.dumps(
                    [
                        {"type": "file", "path": f, "size": len(b), "oid": hashlib.sha1(b).hexdigest()}
                        for f, b in repos[name].items()
                    ]
                ).encode()
            else:
                body = json.dumps(
                    {"id": name, "sha": "a" * 40, "siblings": [{"rfilename": f} for f in repos[name]]}
                ).encode()
            self.send_response(status)
            for key, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    url, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    server.asked = asked
    yield server
    server.shutdown()
    server.server_close()


def test_a_model_is_downloaded_once_and_then_opens_without_the_network(hub):
    labels = []
    assert Bench("own/tiny", on_progress=lambda progress: labels.append(progress.label)).info.revision == "a" * 40
    assert "downloading own/tiny" in labels
    hub.asked.clear()
    assert Bench("own/tiny").info.shape == Bench("own/tiny", revision="a" * 40).info.shape == (3, 4)
    assert not hub.asked


@pytest.mark.parametrize(
    ("name", "revision", "cause"),
    [
        ("own/gated", None, "is gated; accept its terms"),
        ("own/nothing", None, "unknown model 'own/nothing'"),
        ("not a name", None, "unknown model 'not a name'"),
        ("own/tiny", "step9", "no revision 'step9'"),
        ("own/encoder", None, "BertForMaskedLM; headbench needs a causal language model"),
        ("own/mamba", None, "has no attention heads"),
        ("./nowhere", None, "not a model folder"),
    ],
)
def test_each_failure_has_its_own_line_and_downloads_no_weights(hub, name, revision, cause):
    with pytest.raises(HeadbenchError, match=cause):
        Bench(name, revision=revision)
    assert not any("safetensors" in path for path in hub.asked)


def test_no_network(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(HeadbenchError, match="not cached and the Hub cannot be reached"):
        Bench("own/tiny")


def test_a_full_disk(hub, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", full)
    with pytest.raises(HeadbenchError, match="No space left on device; make room"):
        Bench("own/tiny")


def test_a_missing_gpu(folder):
    with pytest.raises(HeadbenchError, match="there is no GPU cuda:99"):
        Bench(folder(), device="cuda:99")


@pytest.mark.parametrize(("family", "name"), [("scaled logits", "granite"), ("alibi", "bloom")])
def test_an_architecture_that_the_engine_would_get_wrong_is_refused_by_name(folder, family, name):
    with pytest.raises(HeadbenchError, match=f"the {name} architecture is not supported"):
        Bench(folder(family))


def test_missing_or_damaged_weights_are_refused(tmp_path):
    path = tiny.build("llama3", tmp_path / "model") / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(path).items() if "1.mlp.up_proj" not in name}
    save_file(weights, path)
    with pytest.raises(HeadbenchError, match="lacks 1 of its weights"):
        Bench(path.parent)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(HeadbenchError, match="cannot load"):
        Bench(path.parent)


def test_a_models_own_code_runs_only_on_the_flag(tmp_path, cli):
    model = tiny.build("llama3", tmp_path / "model")
    (model / "own.py").write_text(
        f"import pathlib, transformers\npathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(transformers.LlamaConfig):\n    model_type = 'own'\n"
        "class OwnForCausalLM(transformers.LlamaForCausalLM):\n    config_class = Config\n"
    )
    config = json.loads((model / "config.json").read_text())
    config |= {
        "model_type": "own",
        "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.OwnForCausalLM"},
    }
    (model / "config.json").write_text(json.dumps(config))
    assert "--trust-remote-code" in cli("generate", "--model", model).err
    Path("s.yaml").write_text(f"model: {model}\ntrust_remote_code: true\n")
    assert "unknown key" in cli("generate", "--session", "s.yaml").err
    assert not (tmp_path / "ran").exists()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
        assert cli("generate", "--model", model, "--trust-remote-code").status == 0
    assert (tmp_path / "ran").exists()


def test_aliases_are_transformer_lens_own():
    from transformer_lens.supported_models import get_official_model_name

    for alias in ("gpt2-small", "pythia-160m", "Llama-2-7b", "GPT2"):
        assert resolve(alias) == get_official_model_name(alias)
    assert same_model("gpt2-small", "openai-community/gpt2") and not same_model("gpt2", "gpt2-medium")


@pytest.mark.parametrize("family", ["gpt2", "llama3", "gemma3"])
def test_sixteen_bit_storage_gives_float32s_answers(family, tmp_path, monkeypatch):
    model = tiny.build(family, tmp_path / "model", dtype=torch.bfloat16)
    wide = Bench(model, cache=False)
    assert wide._lab.model.dtype == torch.float32
    plans = []
    monkeypatch.setattr(
        placement,
        "plan",
        lambda _, dtype, stored, memory: plans.append(stored) or placement.Plan(next(iter(memory)), stored, {}),
    )
    narrow = Bench(model, cache=False)
    assert plans == [torch.bfloat16]
    np.testing.assert_allclose(narrow.score("concept", n=4).mean, wide.score("concept", n=4).mean, atol=1e-9)


@pytest.fixture(scope="module")
def llama_8b():
    config = tf.LlamaConfig(vocab_size=128256, hidden_size=4096, intermediate_size=14336, num_key_value_heads=8)
    with init_empty_weights():
        return tf.LlamaForCausalLM(config)


def test_where_an_8b_model_goes(llama_8b):
    def plan(memory):
        return placement.plan(llama_8b, "float32", torch.bfloat16, memory)

    assert plan({GPU0: 80 * GB, CPU: 64 * GB}) == placement.Plan(GPU0, torch.float32, {})
    assert plan({GPU0: 24 * GB, CPU: 64 * GB}) == placement.Plan(GPU0, torch.bfloat16, {})
    assert set(plan({GPU0: 16 * GB, GPU1: 16 * GB, CPU: 64 * GB}).elsewhere.values()) == {GPU1}
    assert set(plan({GPU0: 12 * GB, CPU: 64 * GB}).elsewhere.values()) == {CPU}
    with pytest.raises(HeadbenchError, match=r"needs 22\.\d GB, and 12\.0 GB is free on cuda:0; try --device auto"):
        plan({GPU0: 12 * GB})
    assert placement.budget(llama_8b.config, GPU0, 2 * GB) < placement.budget(llama_8b.config, GPU0, 40 * GB)


def test_the_engine_keeps_to_its_device_with_some_weights_offloaded(folder):
    """On the meta device, a tensor left on the CPU or a copy to the host would raise."""
    stock, skeleton = (tf.AutoModelForCausalLM.from_pretrained(folder()).requires_grad_(False) for _ in range(2))
    meta = torch.device("meta")
    placement.place(stock, skeleton, placement.Plan(meta, torch.float32, {"model.layers.1": CPU}), torch.float32)
    assert [layer.mlp.up_proj.weight.device for layer in stock.model.layers] == [meta, CPU, meta]
    model = Model(stock, Tokenizer(tiny.tokenizer("bytes"), stock.config), lambda: None)
    prompts, values = [[0, 5, 6, 7], [0, 8, 9]], torch.zeros(3, 1, 1, 4, 8, device=meta)
    assert patch_each_head(model, prompts, values[:, 0].expand(-1, 2, -1, -1), [3, 4], lag=1).device == meta
    for from_last in (False, True):
        reader = Reader(model, prompts, [[], [Head(1, 1)]], values, 2)
        assert reader.start(from_last=from_last).shape == (2, 1, 1536)
        assert reader.read(model.tensor([[4, 5], [6, 7]]), 0).shape == (2, 2, 1536)
    sets = [frozenset(), frozenset([Head(1, 0)])]
    (_, hidden), *_ = ablate(model, model.pad(prompts)[0], sets, Replacement(values), model.tensor([2, 5]))
    assert model.log_probabilities(hidden, model.tensor([3, 4])).shape == (2, 2)


@pytest.mark.parametrize(
    "command", [["score", "concept", "effect", "--n", "19"], ["run", "gpt2-redundancy", "--n", "5", "--set", "top=3"]]
)
def test_two_processes_give_one_processs_numbers(command, folder, cli):
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
        "-m",
        "--",
    ]
    done = subprocess.run(
        [*torchrun, "headbench", *command, "--model", folder(), "--json"], capture_output=True, timeout=180
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]

    def numbers(document):
        if "scores" in document:
            return [score[key] for score in document["scores"].values() for key in ("mean", "stderr")]
        return [finding["value"] for finding in document["findings"].values()]

    np.testing.assert_allclose(
        numbers(json.loads(done.stdout)), numbers(cli(*command, "--json", "--no-cache").json), atol=1e-5
    )


def test_the_api_joins_no_team_unasked(folder, monkeypatch):
    for name, value in {"LOCAL_RANK": "1", "RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert Bench(folder()).score("induction").n == 8 and not torch.distributed.is_initialized()
