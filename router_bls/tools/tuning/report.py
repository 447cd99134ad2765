"""What `tune` prints."""

from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.table import Table

from router_bls.tools.tuning.rig import Load
from router_bls.tools.tuning.search import Choice, Outcome, Trial


def changes(choice: Choice, present: Choice) -> str:
    changed = (name for name in choice if choice[name] != present[name])
    return "; ".join(f"{n}: {choice[n].changes_from(present[n])}" for n in changed) or "present"


def figures(trial: Trial) -> str:
    latency = f"p50 {trial.p50_ms:.1f} ms, p99 {trial.p99_ms:.1f} ms"
    return trial.error or f"{trial.throughput:.4g} requests/s, {latency}"


def show(outcome: Outcome, load: Load, written: list[Path]) -> None:
    before, after = outcome.before, outcome.after
    table = Table("model", "instances", "rows an execution", "queue ms", "compute ms", box=None)
    for name, knobs in after.choice.items():
        usage = after.usage[name]
        times = (f"{1000 * each:.1f}" for each in (usage.wait_seconds, usage.execution_seconds))
        table.add_row(name, str(knobs.instances), f"{usage.batch_size:.1f}", *times)
    print(f"Throughput with {load.clients} clients, latency at {load.rate:.3g} requests/s.")
    print(f"Present: {figures(before)}")
    if after is before:
        print(f"Kept, since no gain beat the noise of {outcome.noise:.0%}.")
    else:
        print(f"Chosen:  {figures(after)}\n         {changes(after.choice, before.choice)}")
    Console(markup=False, highlight=False).print(table)
    for path in written:
        print(f"Wrote {path}")


def summary(outcome: Outcome, load: Load, written: list[Path]) -> dict[str, object]:
    def described(trial: Trial) -> dict[str, object]:
        models = {name: asdict(knobs) for name, knobs in trial.choice.items()}
        if trial.error:
            return {"error": trial.error, "models": models}
        for name, entry in models.items():
            usage = trial.usage[name]
            entry["batch_size"] = usage.batch_size
            entry["queue_ms"] = 1000 * usage.wait_seconds
            entry["compute_ms"] = 1000 * usage.execution_seconds
        measured = {name: getattr(trial, name) for name in ("throughput", "p50_ms", "p99_ms")}
        return {**measured, "models": models}

    return {
        "changed": outcome.after is not outcome.before,
        "noise": outcome.noise,
        "clients": load.clients,
        "rate": load.rate,
        "present": described(outcome.before),
        "chosen": described(outcome.after),
        "trials": list(map(described, outcome.trials)),
        "written": list(map(str, written)),
    }
