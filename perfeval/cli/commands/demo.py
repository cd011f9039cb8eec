"""`demo`: a baseline and a fine-tuned model on scenes that neither saw, tracked and compared."""

import logging
import sys
from pathlib import Path

from perfeval.cli.configs import compose
from perfeval.cli.execution import execute
from perfeval.cli.overrides import quoted
from perfeval.core.settings.commands import DemoConfig
from perfeval.runs.run import Run
from perfeval.store.folder import write_config, write_summary

log = logging.getLogger(__name__)


def run(config: DemoConfig, run: Run) -> None:
    run.describe("on generated scenes", config)
    steps: dict[str, Run] = {}

    def step(name: str, command: str, **keys: object) -> None:
        log.info("\n%s", name.replace("_", "-"))
        keys |= {
            "out": run.out / name,
            "parent_run": run.id,
            "run_name": f"demo {name}",
            "seed": config.seed,
        }
        words = [
            f"{key}={quoted(str(value)) if isinstance(value, str | Path) else value}"
            for key, value in keys.items()
            if value is not None
        ]
        if command != "compare":
            words += [
                "data=demo",
                f"data.demo.val_scenes={config.scenes}",
                f"data.demo.frames_per_scene={config.frames_per_scene}",
            ]
        steps[name] = execute(command, compose(command, words))

    step("baseline", "baseline", ckpt=config.baseline, device=config.device)
    step("fine_tuned", "analyze", ckpt=config.fine_tuned, device=config.device)
    step("tracking", "track", ckpt=config.fine_tuned, device=config.device)
    step("comparison", "compare", a=steps["baseline"].id, b=steps["fine_tuned"].id)

    write_config(run.out, config)
    write_summary(
        run.out, "demo", run.id, {"runs": {name: child.id for name, child in steps.items()}}
    )
    (run.out / "report.html").write_bytes((steps["comparison"].out / "report.html").read_bytes())
    run.journal.metrics |= steps["comparison"].journal.metrics
    run.journal.local_only = list(steps)
    print(
        f"\nTo see the four runs, start `{Path(sys.executable).with_name('mlflow')} ui` here and"
        " open http://127.0.0.1:5000"
    )
