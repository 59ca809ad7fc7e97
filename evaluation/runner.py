"""Run a network, its variants and a baseline on the same examples."""

import pickle
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from ..data.example import Example, Query, Value
from ..graphs import Answer, Graph, Member, Network
from ..graphs.candidates import CompleteFunction
from ..graphs.units import Unit, map_units
from ..inference.offline_graph import build_offline_graph, predict_examples
from ..inference.offline_runner import OfflineRunner
from ..models.completion import Completion
from ..tasks.base import Prompt, Result, Task
from .grading import Outcome, grade_value
from .metrics import SystemKind
from .model_size import estimate_token_gflops
from .sweep import sweep_acceptance_threshold
from .variants import build_variants, has_selection, has_threshold

CHUNK_SIZE = 1_000
"""The number of examples that go through all graphs together. It is small enough for a task's caches."""


@dataclass
class SystemResult:
    """The results of one compared system, in the order of the examples."""

    name: str
    kind: SystemKind
    network: Network
    outcomes: list[Outcome] = field(default_factory=list)
    values: list[Value | None] = field(default_factory=list)
    sweep_outcomes: list[tuple[float, float, Outcome]] = field(default_factory=list)
    """The `lower`, `upper` and outcome of every example's `SweepSegment`s."""

    @cached_property
    def token_gflops(self) -> dict[str, float]:
        return estimate_token_gflops(self.network)

    @property
    def is_correct(self) -> list[bool]:
        return [outcome.is_correct for outcome in self.outcomes]


class AnswerList(Sequence[Answer]):
    """Holds answers in serialized form, which takes a fraction of the memory. Each access returns a new copy."""

    def __init__(self) -> None:
        self._serialized_answers: list[bytes] = []

    def extend(self, answers: Iterable[Answer]) -> None:
        self._serialized_answers += map(pickle.dumps, answers)

    def __len__(self) -> int:
        return len(self._serialized_answers)

    def __getitem__(self, index: int) -> Answer:  # pyright: ignore[reportIncompatibleMethodOverride]
        return pickle.loads(self._serialized_answers[index])


@dataclass
class EvaluationResult:
    """The per-example results from which the metrics and the report are computed."""

    examples: Sequence[Example]
    grading_task: Task
    systems: list[SystemResult]
    served: SystemResult
    """The system that the network file defines."""
    answers: AnswerList = field(default_factory=AnswerList)
    """The answers of the served system."""
    has_correct_candidate: list[bool] = field(default_factory=list)
    """For each example, whether any member gave a correct value in any variant."""

    @property
    def groups(self) -> list[str]:
        return [example.group for example in self.examples]

    def grade_value(self, value: Value | None, example: Example) -> bool:
        return grade_value(self.grading_task, value, example)


def run_evaluation(
    network: Network,
    examples: Sequence[Example],
    runner: OfflineRunner,
    baseline: Network | None = None,
    variants: dict[str, Network] | None = None,
) -> EvaluationResult:
    """Run `network`, `baseline` and `variants`, which default to `build_variants(network)`."""
    variants = variants or build_variants(network)
    systems = [SystemResult(name, _get_system_kind(variant), variant) for name, variant in variants.items()]
    served = next((system for system in systems if system.network.spec.graph == network.spec.graph), None)
    if network.spec.fallback:
        systems.append(served := SystemResult("with fallback", "graph", network))
    elif served is None:
        systems.append(served := SystemResult("served", _get_system_kind(network), network))
    served.network = network
    if baseline:
        systems.append(SystemResult("baseline", "baseline", baseline))
    result = EvaluationResult(examples, network.grading_task, systems, served)
    graphs = [build_offline_graph(system.network, runner) for system in systems]
    chunk_size = max(CHUNK_SIZE, runner.batch_size or 0)
    for start in range(0, len(examples), chunk_size):
        _run_chunk(result, graphs, examples[start : start + chunk_size])
    return result


def _get_system_kind(network: Network) -> SystemKind:
    return "graph" if has_selection(network) else "member"


def _run_chunk(result: EvaluationResult, graphs: list[Graph], examples: Sequence[Example]) -> None:
    has_correct_candidate = [False] * len(examples)
    members: dict[str, Member] = {}

    def grade_answer(system: SystemResult, index: int, answer: Answer) -> Outcome:
        example = examples[index]
        is_correct = result.grade_value(answer.value, example)
        if system.kind != "baseline" and not has_correct_candidate[index]:
            last_stage = max((step.stage or 0 for step in answer.steps), default=0)
            values = [step.value for step in answer.steps if step.stage in (None, last_stage)]
            has_correct_candidate[index] = is_correct or any(result.grade_value(value, example) for value in values)
        return Outcome.from_answer(answer, is_correct, system.token_gflops)

    for system, graph in zip(result.systems, graphs, strict=True):
        # A baseline's model may have a member's name and another task.
        graph = _memoize_members(graph, {} if system.kind == "baseline" else members)
        answers = predict_examples(graph, examples)
        system.outcomes += [grade_answer(system, index, answer) for index, answer in enumerate(answers)]
        system.values += [answer.value for answer in answers]
        if system is result.served:
            result.answers.extend(answers)
        if system.kind == "graph" and has_threshold(system.network) and not system.network.spec.fallback:
            system.sweep_outcomes += [
                (segment.lower, segment.upper, grade_answer(system, index, segment.answer))
                for index, segments in enumerate(sweep_acceptance_threshold(graph, examples))
                for segment in segments
            ]
    result.has_correct_candidate += has_correct_candidate


class _MemoizedTask(Task):
    """Builds each prompt and parses each output once for all graphs."""

    def __init__(self, task: Task) -> None:
        self._prompt, self._parse = cache(task.prompt), cache(task.parse)
        self.format_encoder_input = task.format_encoder_input

    def prompt(self, query: Query, draft: str | None = None) -> Prompt:
        return self._prompt(query, draft)

    def parse(self, query: Query, text: str) -> Result:
        return self._parse(query, text)


def _memoize_completions(complete: CompleteFunction) -> CompleteFunction:
    """Read each completion from the completion cache once for all graphs."""
    completions: dict[str, Completion] = {}

    async def complete_once(prompt: str) -> Completion:
        if prompt not in completions:
            completions[prompt] = await complete(prompt)
        return completions[prompt]

    return complete_once


def _memoize_members(graph: Graph, members: dict[str, Member]) -> Graph:
    """Share the task and the completions of each member with its namesake in `members`."""

    def memoize_member(unit: Unit) -> Unit:
        if not isinstance(unit, Member):
            return unit
        memoized = replace(unit, task=_MemoizedTask(unit.task), complete=_memoize_completions(unit.complete))
        shared = members.setdefault(unit.name, memoized)
        return replace(unit, task=shared.task, complete=shared.complete)

    return replace(graph, root=map_units(graph.root, memoize_member))
