"""`slmnet predict` against its engine alone, and its memory as the rows are written.

    python benchmarks/batch_prediction.py finqa/dev.json                                  # on one GPU
    python benchmarks/batch_prediction.py finqa/dev.json --quick                          # on any machine
    python benchmarks/batch_prediction.py finqa/dev.json --simulated-rate 200 --gpus 2    # without a model

The last two declare their GPUs to Ray, so they run the same processes as the first on a machine that has none.
"""

import csv
import multiprocessing
import tempfile
import time
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Annotated, Any, NamedTuple
from unittest.mock import patch

import psutil
import typer
from common import measure_memory, measure_seconds

import slmnet
from slmnet.data.splits import group_examples
from slmnet.graphs import Completion, Network
from slmnet.graphs.config.resolve import resolve_model
from slmnet.runtime.isolation import isolate_ray, override_environment
from slmnet.runtime.tuning import TUNING_ENVIRONMENT
from slmnet.tasks import Example
from slmnet.tasks.finance import Finance
from slmnet.utils.nvidia import list_visible_gpus

NETWORK = "finance-single"
DISTINCT_ROW_COUNT = 3_000
"""The input repeats them. That is several times what the prefix cache holds."""
ENGINE_ROW_COUNT = 12_000
QUICK_ROW_COUNT = 12
POLL_INTERVAL_S, MEMORY_INTERVAL_S = 0.05, 3
SIMULATED_STEP_PROMPTS = 16

spawn_context = multiprocessing.get_context("spawn")


class Sample(NamedTuple):
    elapsed_s: float
    row_count: int
    memory_bytes: int = 0


def build_examples(data: Path, count: int) -> list[Example]:
    """One question for each page. Pages are reused with other figures, so that no two rows share their table."""
    task, random = Finance(), Random(0)
    pages = group_examples(example for example in task.read(data).rows if example.target)
    augmented = (next(iter(task.redraw([random.choice(page)], random)), None) for page in cycle(pages))
    return list(islice(filter(None, augmented), count))


def measure_engine(prompts: list[str], row_count: int) -> tuple[str, float]:
    """Return the hardware, and the rows per second of one `generate` call on finished prompts."""
    from slmnet.engines.factory import create_engine
    from slmnet.models.device import describe_hardware, get_default_device

    config: Any = resolve_model(Network.load(NETWORK), "v1")
    engine = create_engine(config, device := get_default_device())
    remaining = cycle(prompts)
    engine.generate(islice(remaining, row_count // 4))
    return describe_hardware(device), row_count / measure_seconds(engine.generate, islice(remaining, row_count))


def build_simulated_actor(outputs: dict[str, str], rate: float) -> type:
    """Return an engine actor that sleeps instead of computing. `outputs` has the completion of each prompt."""
    from slmnet.engines.async_engine import AsyncEngine
    from slmnet.inference.engine_actor import EngineActor

    class SimulatedEngine:
        def __init__(self) -> None:
            self.prompts: dict[Hashable, str] = {}

        def add_requests(self, prompts: Mapping[Hashable, str]) -> None:
            self.prompts |= prompts

        def step(self) -> dict[Hashable, Completion]:
            request_ids = list(islice(self.prompts, SIMULATED_STEP_PROMPTS))
            time.sleep(len(request_ids) / rate)
            return {key: Completion(outputs[self.prompts.pop(key)], (-0.1,) * 13, 400) for key in request_ids}

    class SimulatedEngineActor(EngineActor):
        def _create_engines(self, configs: Sequence[Any], gpu_memory_fractions: Sequence[float]) -> list[Any]:
            return [AsyncEngine(SimulatedEngine()) for _ in configs]

    return SimulatedEngineActor


def run_predict(
    input_path: Path, output_path: Path, gpus: int, simulation: tuple[dict[str, str], float] | None
) -> None:
    if len(list_visible_gpus()) < gpus:
        with override_environment(TUNING_ENVIRONMENT), isolate_ray():
            import ray

            ray.init("local", num_gpus=gpus, include_dashboard=False, logging_level="ERROR", log_to_driver=False)
    if simulation:
        patch("slmnet.inference.engine_pool.EngineActor", build_simulated_actor(*simulation)).start()
    slmnet.predict(NETWORK, input_path, output_path, gpus=gpus)


def monitor_predict(input_path: Path, output_path: Path, *arguments: Any) -> tuple[list[Sample], list[Sample], float]:
    """Return a sample for each write, the samples of memory, and the duration of the process."""
    output_path.touch()
    process = spawn_context.Process(target=run_predict, args=(input_path, output_path, *arguments))
    start, writes, memory_samples, row_count = time.perf_counter(), [], [Sample(0, 0)], 0
    process.start()
    with output_path.open("rb") as output:
        while True:
            process.join(POLL_INTERVAL_S)
            is_alive, elapsed_s = process.is_alive(), time.perf_counter() - start
            if new_row_count := output.read().count(b"\n"):
                writes.append(Sample(elapsed_s, row_count := row_count + new_row_count))
            if not is_alive:
                break
            if elapsed_s > memory_samples[-1].elapsed_s + MEMORY_INTERVAL_S:
                memory_samples.append(Sample(elapsed_s, row_count, measure_memory(psutil.Process(process.pid))))
    if process.exitcode:
        raise SystemExit(f"predict exited with code {process.exitcode}.")
    return writes, memory_samples, elapsed_s


def main(
    data: Annotated[Path, typer.Argument(help="A FinQA file.")],
    rows: int = 100_000,
    gpus: int = 1,
    quick: Annotated[bool, typer.Option("--quick", help="Use a few rows.")] = False,
    simulated_rate: Annotated[float | None, typer.Option(help="Replace each engine with this many rows/s.")] = None,
) -> None:
    rows = QUICK_ROW_COUNT if quick else rows
    examples, task = build_examples(data, min(rows, DISTINCT_ROW_COUNT)), Network.load(NETWORK).task
    prompts, simulation = [task.prompt(example.query).text for example in examples], None
    if simulated_rate:
        simulation = dict(zip(prompts, (example.target for example in examples), strict=True)), simulated_rate
        hardware, engine_rate = "simulated", simulated_rate
    else:
        with ProcessPoolExecutor(1, spawn_context) as executor:  # Its exit frees the GPU.
            hardware, engine_rate = executor.submit(measure_engine, prompts, min(rows, ENGINE_ROW_COUNT)).result()
    print(f"{NETWORK}, {gpus} x {hardware}, {psutil.cpu_count()} cores. One engine alone: {engine_rate:,.1f} rows/s")

    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "input.csv"), Path(directory, "output.jsonl")
        with input_path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["input", "context"])
            for index, example in enumerate(islice(cycle(examples), rows)):
                context = example.query.context + "\n" * (index // len(examples))  # It misses the task's caches.
                writer.writerow([example.query.input, context])
        writes, memory_samples, total_s = monitor_predict(input_path, output_path, gpus, simulation)
    assert writes[-1].row_count == rows

    rates = {f"{rows:,} rows in {total_s:.0f} s, the first after {writes[0].elapsed_s:.0f} s": rows / total_s}
    # The first chunks are computed concurrently and arrive together, so the timing starts after them.
    first = next(sample for sample in writes if sample.row_count >= rows / 10)
    if first is not writes[-1]:
        rates["after the first tenth"] = (rows - first.row_count) / (writes[-1].elapsed_s - first.elapsed_s)
    for label, rate in rates.items():
        print(f"predict, {label}: {rate:,.1f} rows/s, {rate / gpus / engine_rate:.0%} of the engines alone")
    for fifth in range(5):
        sizes = [item.memory_bytes for item in memory_samples if fifth < 5 * item.row_count / rows <= fifth + 1]
        if sizes:
            print(f"Peak memory of all processes, up to row {rows * (fifth + 1) // 5:,}: {max(sizes) / 2**20:,.0f} MiB")


if __name__ == "__main__":
    typer.run(main)
