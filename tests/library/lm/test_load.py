"""Loading models, through the real hub client against a local mock server."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import tiny
import torch
import transformers as tf
from mock_servers import find_unused_port, serve_mock_hub
from safetensors.torch import load_file, save_file

from helpers import Decoding, generate, load_model, score_words
from helpers.errors import UserError
from helpers.lm.runtime import resolve_device


def test_a_float16_checkpoint_loads_as_float32_and_is_not_resized(tmp_path):
    model, tokenizer = tiny.build_model("neox")
    model.half().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    lm = load_model(tmp_path)
    assert {weight.dtype for weight in lm.model.parameters()} == {torch.float32}
    assert lm.head.weight.shape[0] == model.config.vocab_size > len(tokenizer)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_loaded_model_still_trains_and_saves(get_model_directory, tmp_path, kind):
    lm = load_model(get_model_directory(kind), device="cpu")
    ids = torch.tensor([[5, 6, 7]])
    lm.model(ids, labels=ids).loss.backward()
    assert all(weight.grad is not None for weight in lm.model.parameters())
    lm.model.save_pretrained(tmp_path)
    reloaded = load_model(tmp_path, device="cpu", tokenizer=get_model_directory(kind))
    assert score_words(reloaded, ["a book"]).equals(score_words(lm, ["a book"]))


@pytest.mark.parametrize("head", [tf.BertForMaskedLM, tf.BertLMHeadModel])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_masked_model_is_refused(tmp_path, head, dtype):
    _, tokenizer = tiny.build_model("wordpiece")
    tokenizer.save_pretrained(tmp_path)
    config = tf.BertConfig(**tiny.DIMENSIONS, vocab_size=len(tokenizer), intermediate_size=32)
    head(config).save_pretrained(tmp_path)
    with pytest.raises(UserError, match="sees the words that follow"):
        load_model(tmp_path, dtype=dtype)


def test_missing_weights_are_refused(tmp_path):
    model, tokenizer = tiny.build_model("llama")
    model.model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(UserError, match="would be random"):
        load_model(tmp_path)


def test_missing_or_mismatched_tokenizer_is_refused(tmp_path, get_model_directory):
    tiny.build_model("wordpiece")[0].save_pretrained(tmp_path)
    with pytest.raises(UserError, match="tokenizer="):
        load_model(tmp_path)
    with pytest.raises(UserError, match="tokenizer="):
        score_words(load_model(tmp_path, tokenizer=get_model_directory("gpt2")), ["the library"])


def test_truncated_weights_raise_user_error(tmp_path):
    weights = tiny.save_model(tmp_path, "gpt2") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(UserError, match="could not be loaded"):
        load_model(tmp_path)


def test_remote_code_does_not_run(tmp_path):
    tiny.save_model(tmp_path, "gpt2")
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UserError, match="runs its own Python code"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "tpu"}, "Choose from auto"),
        ({"dtype": "int8"}, "dtype must be"),
        ({"revision": "step1"}, "no revisions"),
        ({"window": 5000}, "from 4 to 1,024"),
    ],
)
def test_invalid_options_are_refused(get_model_directory, options, message):
    with pytest.raises(UserError, match=message):
        load_model(get_model_directory("gpt2"), **options)


SCRIPT = """
import json, sys
from helpers import Decoding, generate, load_model, score_words
from helpers.errors import UserError
for name, revision in json.loads(sys.argv[1]):
    try:
        print(score_words(load_model(name, revision), ["a book " * 400]).surprisal.sum())
    except UserError as error:
        print(type(error).__name__, error)
"""


def score_through_hub(address, home, requests):
    # The client reads its address once, on import.
    settings = {"HF_ENDPOINT": address, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}
    command = [sys.executable, "-c", SCRIPT, json.dumps(requests)]
    process = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout.splitlines()


def test_hub_revisions_and_errors(tmp_path, get_model_directory, cache_directory):
    early = shutil.copytree(get_model_directory("neox"), tmp_path / "early")
    tiny.build_model("neox", seed=1)[0].save_pretrained(early)
    requests = [("lab/tiny", None), ("lab/tiny", "step1"), ("lab/tiny", "step7")]
    requests += [("lab/gated", None), ("lab/absent", None), ("./no/such/folder", None)]
    with serve_mock_hub(
        {"lab/tiny": {"main": get_model_directory("neox"), "step1": early}}
    ) as address:
        main, step1, *errors = score_through_hub(address, tmp_path / "home", requests)
    assert float(main) != float(step1)
    assert len(list(cache_directory.rglob("*.parquet"))) == 2
    expected_messages = [
        "no revision 'step7'",
        "hf auth login",
        "Check the spelling",
        "neither a directory",
    ]
    for error, message in zip(errors, expected_messages, strict=True):
        assert error.startswith("UserError")
        assert message in error

    requests = [("lab/tiny", "step1"), ("lab/other", None)]
    reloaded, absent = score_through_hub(
        f"http://127.0.0.1:{find_unused_port()}", tmp_path / "home", requests
    )
    assert reloaded == step1
    assert absent.startswith("Unreachable")


def test_http_429_is_retried(tmp_path, get_model_directory):
    with serve_mock_hub(
        {"lab/tiny": {"main": get_model_directory("neox")}}, rate_limited_count=6
    ) as address:
        refused, score = score_through_hub(address, tmp_path, [("lab/tiny", None)] * 2)
    assert "Unreachable" in refused
    assert "HTTP 429" in refused
    assert float(score) > 0


def test_no_kernel_is_fetched_even_if_the_config_names_one(tmp_path, monkeypatch):
    settings = json.loads((tiny.save_model(tmp_path, "llama") / "config.json").read_text())
    settings["attn_implementation"] = "lab/kernel"
    (tmp_path / "config.json").write_text(json.dumps(settings))
    use_kernels_calls = []
    monkeypatch.delenv("USE_HUB_KERNELS")
    monkeypatch.setattr(
        tf.PreTrainedModel, "set_use_kernels", lambda _, use, *__: use_kernels_calls.append(use)
    )
    assert load_model(tmp_path).model.config._attn_implementation == "sdpa"
    assert use_kernels_calls == [False]


def test_generation_config_end_tokens_are_used(tmp_path):
    before = load_model(tiny.save_model(tmp_path, "gpt2"))
    greedy = generate(before, ["a book"], Decoding(temperature=0), 6).token_ids[0]
    tf.GenerationConfig(eos_token_id=[0, greedy[0], 1]).save_pretrained(tmp_path)
    lm = load_model(tmp_path)
    assert generate(lm, ["a book"], Decoding(temperature=0), 6).token_ids[0] == greedy[:1]
    assert score_words(lm, "a").surprisal[0] != score_words(before, "a").surprisal[0]


@pytest.mark.parametrize("kind", ["alibi", "recurrent"])
def test_window_defaults_to_2048_without_a_context_length(get_tiny_lm, kind):
    assert get_tiny_lm(kind).window == 2048


def test_start_token_false_matches_transformers_loss(get_tiny_lm, get_model_directory):
    scores = score_words(
        get_tiny_lm("gpt2", start_token=False), "a book a", unit="nats", correction=False
    )
    model, tokenizer = tiny.build_model("gpt2")
    ids = tokenizer("a book a", return_tensors="pt").input_ids
    assert scores.scoring_note.tolist() == ["no context", "", ""]
    assert scores.surprisal.mean() == pytest.approx(model(ids, labels=ids).loss.item(), abs=1e-4)
    with pytest.raises(UserError, match="True or False"):
        load_model(get_model_directory("gpt2"), start_token="False")


def test_unusable_gpu_falls_back_to_cpu_with_a_warning(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="Running on the CPU"):
        assert resolve_device("auto") == "cpu"
    with pytest.raises(UserError, match="No device 'cuda'"):
        resolve_device("cuda")


def test_float64_on_mps_is_refused(get_model_directory, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    with pytest.raises(UserError, match="MPS has no float64"):
        load_model(get_model_directory("gpt2"), device="mps", dtype="float64")


def test_importing_helpers_does_not_import_torch():
    modules = "helpers, improbable_book.display, improbable_book.datasets.vuamc"
    modules += ", improbable_book.stats.resampling"
    script = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def save_adapter(directory, base_directory):
    """Save a LoRA adapter for the model in `base_directory`, and return the merged model."""
    import peft

    base = tf.AutoModelForCausalLM.from_pretrained(base_directory)
    config = peft.LoraConfig(
        target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM"
    )
    adapted = peft.get_peft_model(base, config)
    adapted.save_pretrained(directory)
    return load_model(adapted.merge_and_unload(), tokenizer=base_directory)


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_adapter_directory_gives_the_merged_models_results(
    tmp_path, get_model_directory, get_tiny_lm, kind
):
    models = (
        save_adapter(tmp_path, get_model_directory(kind)),
        load_model(tmp_path),
        get_tiny_lm(kind),
    )
    expected, actual, base = (score_words(lm, tiny.ENGLISH_TEXT).surprisal for lm in models)
    assert abs(actual - expected).max() < 2e-3
    assert abs(actual - base).max() > 0.1
    expected, actual = (generate(lm, "a book", Decoding(0), 20).token_ids[0] for lm in models[:2])
    assert actual == expected


def test_adapter_with_missing_weights_is_refused(tmp_path, get_model_directory):
    save_adapter(tmp_path, get_model_directory("llama"))
    path = tmp_path / "adapter_model.safetensors"
    save_file(dict(list(load_file(path).items())[1:]), path)
    with pytest.raises(UserError, match="missing adapter keys"):
        load_model(tmp_path)


def test_hub_adapter_loads_and_bin_weights_request_no_conversion(tmp_path, get_model_directory):
    model, tokenizer = tiny.build_model("neox")
    for part in (model.config, tokenizer):
        part.save_pretrained(tmp_path / "bin")
    torch.save(model.state_dict(), tmp_path / "bin" / "pytorch_model.bin")
    merged = save_adapter(tmp_path / "adapter", get_model_directory("neox"))
    repositories = {f"lab/{name}": {"main": tmp_path / name} for name in ("bin", "adapter")}
    paths = []
    with serve_mock_hub(repositories, on_request=lambda _, path: paths.append(path)) as address:
        scores = score_through_hub(
            address, tmp_path / "home", [(name, None) for name in repositories]
        )
    for score, lm in zip(scores, (load_model(get_model_directory("neox")), merged), strict=True):
        assert float(score) == pytest.approx(score_words(lm, "a book " * 400).surprisal.sum(), 1e-4)
    assert not [path for path in paths if "discussions" in path or "commits" in path]


@pytest.mark.parametrize("filename", ["model.safetensors", "pytorch_model.bin", "tokenizer.json"])
def test_git_lfs_pointer_is_named(tmp_path, filename):
    (tiny.save_model(tmp_path, "gpt2") / "model.safetensors").unlink()
    (tmp_path / filename).write_text("version https://git-lfs.github.com/spec/v1\nsize 5000\n")
    with pytest.raises(UserError, match=f"{filename} is a Git LFS pointer"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    "quantization",
    [{"quant_method": "gptq", "bits": 4}, {"quant_method": "bitsandbytes", "load_in_4bit": True}],
)
def test_quantisation_is_named(tmp_path, quantization):
    path = tiny.save_model(tmp_path, "llama") / "config.json"
    config = json.loads(path.read_text()) | {"quantization_config": quantization}
    path.write_text(json.dumps(config))
    with pytest.raises(UserError, match=rf"is quantised \({quantization['quant_method']}\)"):
        load_model(tmp_path)


def test_multimodal_config_is_named(tmp_path):
    tf.Mistral3Config().save_pretrained(tmp_path)
    with pytest.raises(UserError, match="multimodal model of type 'mistral3'"):
        load_model(tmp_path)
