"""Write answers.jsonl, plot.svg, report.html and metrics.json."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...data.example import Value, format_value
from ...data.run_directory import RunDirectory
from ...utils.files import write_atomic
from ..formatting import COST_AXIS_NAMES, format_number
from ..label_errors import LabelErrors
from ..metrics import EvaluationMetrics
from ..runner import EvaluationResult
from .overview import tabulate_overview
from .plots import Plots, render_plots
from .summary import find_cheaper_system

MAX_CONFUSIONS = 20
MAX_ERRORS = 500
MAX_LABEL_ERRORS = 200
MAX_CONTEXT_CHARS = 6_000


def write_report(
    metrics: EvaluationMetrics, result: EvaluationResult, label_errors: LabelErrors, directory: RunDirectory
) -> None:
    plots = render_plots(metrics)
    contents = {
        directory.answers_path: _serialize_answers(result),
        directory.plot_path: plots.accuracy_vs_cost,
        directory.report_path: _render_html(metrics, result, label_errors, plots),
        # Last, since it marks a training directory as finished.
        directory.metrics_path: metrics.model_dump_json(indent=1) + "\n",
    }
    for path, content in contents.items():
        write_atomic(path, content)


def _serialize_answers(result: EvaluationResult) -> Iterator[str]:
    records = (
        {"input": example.query.input, "gold": example.gold, "right": is_correct, **answer.model_dump()}
        for example, answer, is_correct in zip(result.examples, result.answers, result.served.is_correct, strict=True)
    )
    return (json.dumps(record) + "\n" for record in records)


def _render_html(metrics: EvaluationMetrics, result: EvaluationResult, label_errors: LabelErrors, plots: Plots) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": format_number,
        "value": _format_answer_value,
        "percent": lambda proportion: "–" if proportion is None else f"{proportion:.1%}",
        "points": lambda difference: f"{100 * difference:+.1f}",
        "data_url": lambda svg: "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode(),
    }
    error_indices = [index for index, is_correct in enumerate(result.served.is_correct) if not is_correct]
    # The most confident errors come first, since a user would receive them without a warning.
    error_indices.sort(key=lambda index: -result.answers[index].confidence)
    return environment.get_template("report.html.jinja").render(
        metrics=metrics,
        served=metrics.served_system,
        cheaper_system=find_cheaper_system(metrics),
        cost_name=COST_AXIS_NAMES[metrics.cost_axis],
        overview=tabulate_overview(metrics),
        label_errors=label_errors,
        max_label_errors=MAX_LABEL_ERRORS,
        plots=plots,
        confusions=_tabulate_confusions(metrics),
        error_count=len(error_indices),
        errors=[
            (index + 1, result.examples[index], result.answers[index], result.has_correct_candidate[index])
            for index in error_indices[:MAX_ERRORS]
        ],
        grade_value=result.grade_value,
        max_context_chars=MAX_CONTEXT_CHARS,
    )


def _format_answer_value(value: Value | None) -> str:
    if value is None:
        return "no value"
    return f"{value:.10g}" if isinstance(value, int | float) else format_value(value)


def _tabulate_confusions(metrics: EvaluationMetrics) -> list[tuple[str, str | None, list[int]]]:
    """Return label pairs with their count in the served graph and in each recorded baseline, most frequent first."""
    counts_by_system = [
        {(confusion.reference, confusion.predicted): confusion.count for confusion in system.confusions}
        for system in (metrics.served_system, *metrics.recorded_baselines)
    ]
    pairs = list(dict.fromkeys(pair for counts in counts_by_system for pair in counts))[:MAX_CONFUSIONS]
    return [(*pair, [counts.get(pair, 0) for counts in counts_by_system]) for pair in pairs]
