"""`demo`: a baseline and a fine-tuned model on scenes that neither saw, tracked and compared."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path

from omegaconf import DictConfig

from perfeval.cli.configs import compose, typed
from perfeval.cli.execution import execute
from perfeval.cli.overrides import quoted
from perfeval.core.settings.commands import DemoConfig
from perfeval.runs.run import Run
from perfeval.store.folder import write_config, write_summary

log = logging.getLogger(__name__)


def run(config: DemoConfig, run: Run) -> None:
    run.describe("on generated scenes", config)
    models = {"device": config.device}
    plan: dict[str, tuple[str, Mapping[str, str | None]]] = {
        "baseline": ("baseline", models | {"ckpt": config.baseline}),
        "fine_tuned": ("analyze", models | {"ckpt": config.fine_tuned}),
        "tracking": ("track", models | {"ckpt": config.fine_tuned}),
        "comparison": (
            "compare",
            {"a": str(run.out / "baseline"), "b": str(run.out / "fine_tuned")},
        ),
    }
    configs = {name: _step_config(name, *step, config, run) for name, step in plan.items()}
    run.journal.local_only = list(plan)
    steps: dict[str, Run] = {}
    for name, (command, _) in plan.items():
        log.info("\n%s", name.replace("_", "-"))
        steps[name] = execute(command, configs[name], run.store)
        if not steps[name].is_sent:
            run.unsent_steps.append(steps[name].out)

    write_config(run.out, config)
    write_summary(
        run.out, "demo", run.id, {"runs": {name: child.id for name, child in steps.items()}}
    )
    (run.out / "report.html").write_bytes((steps["comparison"].out / "report.html").read_bytes())
    run.journal.metrics |= steps["comparison"].journal.metrics
    print(
        f"\nTo see the four runs, start `{Path(sys.executable).with_name('mlflow')} ui` here and"
        " open http://127.0.0.1:5000"
    )


def _step_config(
    name: str, command: str, keys: Mapping[str, str | None], config: DemoConfig, run: Run
) -> DictConfig:
    """Checked, so that no step is refused after another has run."""
    nesting = {"out": str(run.out / name), "parent_run": run.id, "run_name": f"demo {name}"}
    words = [f"{key}={quoted(text)}" for key, text in {**keys, **nesting}.items() if text]
    words.append(f"seed={config.seed}")
    if command != "compare":
        words += [
            "data=demo",
            f"data.demo.val_scenes={config.scenes}",
            f"data.demo.frames_per_scene={config.frames_per_scene}",
        ]
    composed = compose(command, words)
    typed(command, composed)
    return composed
