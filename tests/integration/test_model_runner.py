"""Packing, prefix caching, speculation and bucket padding change nothing that transformers' `generate` computes."""

import logging
import os
import re
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers.paths import REPOSITORY_ROOT
from helpers.tiny_models import ARCHITECTURES, DECODER_DIMENSIONS, build_model_config, create_architecture
from torch.utils._python_dispatch import TorchDispatchMode

from slmnet.engines import runner_factory
from slmnet.engines.config import CPU_CONFIG
from slmnet.engines.cpu import kernels as cpu_kernels
from slmnet.engines.cpu.int8_kernels import Int8CpuKernels
from slmnet.engines.cuda.graph_runner import CudaGraphRunner
from slmnet.engines.fused_llama import FusedLlama
from slmnet.engines.generate_runner import GenerateRunner
from slmnet.engines.kernels import Kernels
from slmnet.engines.llm_engine import LLMEngine
from slmnet.engines.transformers_model import TransformersModel
from slmnet.models import loader

CPU = torch.device("cpu")
PAGE = "a page that several questions share, " * 3
PROMPTS = ["a", PAGE + "one?", "12 + 7", PAGE + "and another?", "ab" * 100, PAGE + "one?"]
CONFIG = replace(CPU_CONFIG, max_num_batched_tokens=64)
LATENT_ATTENTION = {"kv_lora_rank": 16, "q_lora_rank": None, "qk_rope_head_dim": 8, "qk_nope_head_dim": 16}
FUSED = {
    "llama": DECODER_DIMENSIONS,
    "mistral": DECODER_DIMENSIONS | {"sliding_window": 16},
    "qwen2": DECODER_DIMENSIONS | {"hidden_size": 192, "num_attention_heads": 6},
    "qwen3": DECODER_DIMENSIONS | {"head_dim": 24, "num_attention_heads": 6},
    "smollm3": DECODER_DIMENSIONS | {"no_rope_layer_interval": 2},
}
UNFUSED = {
    "phi3": DECODER_DIMENSIONS,
    "gemma3_text": ARCHITECTURES["gemma3_text"],
    "gpt2": ARCHITECTURES["gpt2"],
    "deepseek_v3": DECODER_DIMENSIONS | LATENT_ATTENTION | {"num_key_value_heads": 4, "v_head_dim": 16},
}
PACKED = FUSED | UNFUSED
EXPERTS = {
    "num_experts": 2,
    "num_experts_per_tok": 1,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
}
WINDOWS = {
    "qwen2_moe": DECODER_DIMENSIONS
    | EXPERTS
    | {"use_sliding_window": True, "sliding_window": 64},  # It passes no window to attention.
    "llama": DECODER_DIMENSIONS | {"sliding_window": 64},  # It ignores this key.
}


@pytest.fixture
def build_config(toy_directory, tmp_path):
    def build(model_type, **overrides):
        base = create_architecture(toy_directory, tmp_path, model_type, (ARCHITECTURES | PACKED)[model_type])
        return build_model_config(toy_directory, adapter=None, base=str(base), **{"max_new_tokens": 40} | overrides)

    return build


def generate_logprobs(model_config, engine, prompts):
    model, logprobs = loader.load_model(model_config, CPU), []
    for token_ids in engine.tokenizer.encode_prompts(prompts):
        output = model.generate(
            torch.tensor([token_ids]),
            attention_mask=torch.ones(1, len(token_ids)),
            max_new_tokens=model_config.decoding.max_new_tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        logprobs.append([float(logits[0].log_softmax(-1).max()) for logits in output.logits])
    return logprobs


def assert_logprobs_close(completions, expected, tolerance):
    for completion, logprobs in zip(completions, expected, strict=True):
        assert completion.logprobs == pytest.approx(logprobs, abs=tolerance)


def record_batches(engine):
    batches, run = [], engine.runner.run
    engine.runner.run = lambda batch: batches.append(batch) or run(batch)
    return batches


def use_kernels(monkeypatch, kernels):
    """A CUDA graph is replaced by the function that it captures, which leaves the buffers and padding in place."""
    monkeypatch.setattr(runner_factory, "select_kernels", lambda device, use_int8: kernels)
    monkeypatch.setattr(CudaGraphRunner, "capture_replay", lambda self, function: function)


@pytest.mark.parametrize("model_type", PACKED)
def test_output_equals_generate_in_any_batch(build_config, force_float32, model_type):
    engine = LLMEngine(model_config := build_config(model_type), CPU, CONFIG)
    assert type(engine.runner.model) is (FusedLlama if model_type in FUSED else TransformersModel)
    expected, batches = generate_logprobs(model_config, engine, PROMPTS), record_batches(engine)
    assert_logprobs_close(engine.generate(PROMPTS), expected, 2e-3)
    assert_logprobs_close([engine.generate([prompt])[0] for prompt in PROMPTS], expected, 2e-3)
    assert len(batches) < sum(map(len, expected))  # Two rounds took fewer steps than one has tokens.
    assert any(batch.prefix_copies for batch in batches)


@pytest.mark.parametrize("model_type", ["mistral", "gemma3_text"])
def test_padded_buckets_and_two_batches_in_flight_equal_generate(build_config, force_float32, monkeypatch, model_type):
    kernels = Kernels()
    kernels.supports_cuda_graphs, kernels.get_tile_size = True, lambda queries_per_kv_head: 5
    use_kernels(monkeypatch, kernels)
    engine = LLMEngine(model_config := build_config(model_type), CPU, replace(CONFIG, max_num_seqs=4, num_kv_slots=400))
    assert type(engine.runner) is CudaGraphRunner
    engine.runner.is_asynchronous = True
    assert_logprobs_close(engine.generate(PROMPTS), generate_logprobs(model_config, engine, PROMPTS), 2e-3)


@pytest.mark.skipif(not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="Needs an x86 CPU.")
@pytest.mark.parametrize("model_type", ["mistral", "qwen2", "qwen3", "smollm3", "gemma3_text", "deepseek_v3"])
def test_numba_kernels_equal_generate(build_config, force_float32, monkeypatch, caplog, model_type):
    use_kernels(monkeypatch, Int8CpuKernels())
    engine = LLMEngine(model_config := build_config(model_type), CPU, CONFIG)
    assert "start-up check" not in caplog.text
    assert_logprobs_close(engine.generate(PROMPTS), generate_logprobs(model_config, engine, PROMPTS), 2e-3)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # The padding rows are uninitialized.
@pytest.mark.parametrize("model_type", ["qwen3", "gemma3_text", "deepseek_v3"])
def test_interpreted_triton_kernels_equal_generate(build_config, force_float32, monkeypatch, model_type):
    use_kernels(monkeypatch, pytest.importorskip("slmnet.engines.cuda.kernels").CudaKernels())
    engine = LLMEngine(model_config := build_config(model_type, max_new_tokens=3), CPU, CONFIG)
    assert type(engine.runner) is CudaGraphRunner
    prompts = ["abc abd" * 10 + " ab"]
    assert_logprobs_close(engine.generate(prompts), generate_logprobs(model_config, engine, prompts), 2e-3)


@pytest.mark.parametrize("model_type", ["llama", "qwen2", "gemma3_text"])
def test_bf16_differs_by_rounding_alone(build_config, monkeypatch, model_type):
    monkeypatch.setattr(loader, "get_compute_dtype", lambda device: torch.bfloat16)
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        monkeypatch.setattr(cpu_kernels.CpuKernels, "create_linear", Kernels.create_linear)
    engine = LLMEngine(model_config := build_config(model_type, max_new_tokens=1), CPU)
    assert type(engine.runner.model.kernels) is cpu_kernels.CpuKernels
    assert_logprobs_close(engine.generate(PROMPTS), generate_logprobs(model_config, engine, PROMPTS), 0.06)


@pytest.mark.parametrize("model_type", ["qwen2", "gemma3_text", "lfm2"])
def test_int8_equals_its_emulation_on_every_path(build_config, force_float32, monkeypatch, caplog, model_type):
    engine = LLMEngine(model_config := build_config(model_type, max_new_tokens=1, bits=8), CPU)
    completions, unquantized = engine.generate(PROMPTS), generate_logprobs(model_config, engine, PROMPTS)
    assert "start-up check" not in caplog.text
    monkeypatch.setattr(runner_factory, "list_execution_paths", lambda *arguments: [])
    emulated = LLMEngine(model_config, CPU).generate(PROMPTS)
    assert_logprobs_close(completions, [completion.logprobs for completion in emulated], 0.05)
    assert_logprobs_close(completions, unquantized, 0.2)
    assert completions[1].logprobs != pytest.approx(unquantized[1], abs=1e-5)


@pytest.mark.parametrize("model_type", WINDOWS)
def test_the_sliding_window_is_the_one_that_transformers_applies(toy_directory, tmp_path, force_float32, model_type):
    base = create_architecture(toy_directory, tmp_path, model_type, WINDOWS[model_type])
    engine = LLMEngine(
        model_config := build_model_config(toy_directory, adapter=None, base=str(base), max_new_tokens=1), CPU
    )
    assert_logprobs_close(engine.generate([PAGE]), generate_logprobs(model_config, engine, [PAGE]), 2e-3)


def test_a_wrong_kernel_is_logged_and_replaced(build_config, force_float32, monkeypatch, caplog):
    monkeypatch.setattr(cpu_kernels.CpuKernels, "apply_swiglu", lambda self, rows: rows.chunk(2, -1)[0].contiguous())
    with caplog.at_level(logging.WARNING):
        engine = LLMEngine(model_config := build_config("llama"), CPU)
    assert "FusedLlama with oneDNN kernels failed its start-up check" in caplog.text
    assert_logprobs_close(engine.generate(PROMPTS), generate_logprobs(model_config, engine, PROMPTS), 2e-3)


@pytest.mark.parametrize("factor", [0, torch.nan])
def test_generate_is_used_if_no_packed_path_passes_the_check(build_config, force_float32, monkeypatch, factor):
    attend = Kernels.attend
    monkeypatch.setattr(Kernels, "attend", lambda *arguments: attend(*arguments) * factor)
    engine = LLMEngine(model_config := build_config("llama", max_new_tokens=5), CPU)
    assert type(engine.runner) is GenerateRunner
    assert_logprobs_close(engine.generate(PROMPTS), generate_logprobs(model_config, engine, PROMPTS), 2e-3)


def test_a_request_joins_a_running_batch_and_reuses_its_prefix(build_config):
    engine = LLMEngine(build_config("llama"), CPU)
    batches = record_batches(engine)
    engine.add_requests({"first": PAGE + "one?"})
    engine.step()
    engine.add_requests({"second": PAGE + "two?", "aborted": "x"})
    engine.abort_request("aborted")
    engine.step()
    assert [entry.sequence.request_id for entry in batches[1].entries] == ["first", "second"]
    assert batches[1].entries[1].num_cached_tokens == len(PAGE) // 32 * 32


def test_the_work_for_a_prompt_does_not_reveal_how_much_of_a_block_it_guessed(build_config):
    engine = LLMEngine(build_config("llama", max_new_tokens=1), CPU)
    engine.generate(["x" * 32 + "my PIN is 4821" + "y" * 40])
    batches = record_batches(engine)
    for guess in ("my PIN is 9999", "my PIN is 4899", "my PIN is 4821"):
        engine.generate(["x" * 32 + guess + "?"])
    assert [batch.entries[0].num_cached_tokens for batch in batches] == [32, 32, 32]


def test_isolated_requests_do_the_same_work_whatever_ran_before(build_config):
    engine = LLMEngine(build_config("llama", max_new_tokens=8, isolate_requests=True), CPU)
    batches, runs = record_batches(engine), []
    for _ in range(2):
        engine.generate([PAGE])
        runs.append([batch.entries[0][1:] for batch in batches])
        batches.clear()
    assert runs[0] == runs[1]


def test_a_long_prompt_does_not_change_the_rotary_frequencies_of_another(toy_directory, tmp_path, force_float32):
    factors = {"short_factor": [1.0] * 8, "long_factor": [9.0] * 8, "original_max_position_embeddings": 64}
    settings = {"original_max_position_embeddings": 64, "rope_parameters": {"rope_type": "longrope", **factors}}
    base = create_architecture(toy_directory, tmp_path, "phi3", DECODER_DIMENSIONS | settings)
    engine = LLMEngine(build_model_config(toy_directory, adapter=None, base=str(base), max_new_tokens=4), CPU)
    assert engine.generate(["12 + 7", PAGE])[0].logprobs == engine.generate(["12 + 7"])[0].logprobs


def test_a_prompt_longer_than_the_kv_cache_is_rejected(build_config):
    too_long, longest = LLMEngine(build_config("llama"), CPU, replace(CONFIG, num_kv_slots=151)).generate(
        ["x" * 101, "x" * 100]
    )
    assert too_long.error == "the prompt has 101 tokens, and the limit is 100"
    assert longest.input_tokens == 100


@pytest.mark.slow
def test_triton_kernels_compile_within_the_shared_memory_of_a_consumer_gpu():
    pytest.importorskip("triton")
    command = [sys.executable, REPOSITORY_ROOT / "tests/helpers/compile_triton.py", "86"]
    output = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"}, text=True)
    names, shared_bytes = zip(*map(str.split, output.splitlines()), strict=True)
    assert len(set(names)) == 6
    assert max(map(int, shared_bytes)) <= 99 * 1024


class HostReadDetector(TorchDispatchMode):
    """Records the operations that would synchronize with a GPU, or copy a Python value to it."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if re.search(r"\b(item|_local_scalar_dense|is_nonzero|nonzero|equal|lift_fresh)\b", str(function)):
            self.names.append(str(function))
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("model_type", ["qwen3", *UNFUSED])
def test_the_captured_function_reads_no_tensor_on_the_host(build_config, force_float32, monkeypatch, model_type):
    kernels = Kernels()
    kernels.supports_cuda_graphs = True
    use_kernels(monkeypatch, kernels)
    runner = LLMEngine(build_config(model_type), CPU, CONFIG).runner
    kernels.attend = lambda queries, cache, *_: queries.new_zeros(*queries.shape[:2], cache.values.shape[2])
    with torch.inference_mode(), HostReadDetector() as detector:
        runner.replay_functions[runner.buckets[0]]()
    assert detector.names == []


@pytest.mark.gpu
@pytest.mark.parametrize("bits", [16, 8])
@pytest.mark.parametrize("model_type", PACKED)
def test_cuda_graphs_generate_the_tokens_that_the_cpu_ranks_first(
    build_config, force_float32, caplog, model_type, bits
):
    """In bf16 a near tie may be resolved differently, so the GPU's own tokens are scored with the float32 model."""
    model_config = build_config(model_type, bits=bits)
    engine = LLMEngine(model_config, torch.device("cuda:0"), replace(CONFIG, max_num_batched_tokens=128))
    assert type(engine.runner) is CudaGraphRunner, caplog.text
    batches, model = record_batches(engine), loader.load_model(model_config, CPU)
    engine.generate(PROMPTS * 2)
    for sequence in {entry.sequence for batch in batches for entry in batch.entries}:
        logits = model(torch.tensor([sequence.token_ids[:-1]])).logits[0, sequence.num_prompt_tokens - 1 :]
        logprobs = logits.log_softmax(-1)
        expected = logprobs[range(len(logprobs)), sequence.completion_token_ids]
        assert sequence.logprobs == pytest.approx(expected.tolist(), abs=0.25)
        assert (logprobs.amax(-1) - expected).max() < 0.25
