"""The command line of `study.py`."""

import argparse
import ast
import dataclasses
import functools
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from transts_jax.core.files import replace_atomically, write_text
from transts_jax.core.problems import exit_on_user_error, needs_extra
from transts_jax.experiments.config_files import config_name
from transts_jax.experiments.workdir import digest
from transts_jax.report.table import print_cells
from transts_jax.studies import cost
from transts_jax.studies.jobs import Endings, Job, find_slots, jobs_for, run_jobs, run_locally
from transts_jax.studies.plan import Cell, Planner, select
from transts_jax.studies.study import load_study
from transts_jax.studies.tables import FORMATS, Filled, draw, fill, grid

_MOST_JOBS_LISTED = 20
_MOST_COLUMNS_PRINTED = 8


def _pair(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not (name and has_value):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Runs what a study's tables still lack, and writes them.", allow_abbrev=False
    )
    add = parser.add_argument
    pairs = functools.partial(add, type=_pair, action="append", default=[])
    add("--config", required=True, metavar="FILE[:VARIANT]", help="a file in configs/studies/")
    add("--workdir", type=Path, default=Path("runs/studies"), help="default: %(default)s")
    pairs("--only", metavar="AXIS=LABEL,...", help="run these cells alone: table=table2, loss=mm*")
    add("--seeds", type=int, nargs="+", help="in place of the study's")
    pairs("--data", metavar="NAME=DIR", help="where a data set lies: cifar10=~/data")
    pairs("--set", metavar="FIELD=VALUE", help="change every run: train.epochs=100")
    add("--plan", action="store_true", help="list every job, write the tables, and run nothing")
    add("--rescore", action="store_true", help="score the trained runs again, and start no other")
    add("--jobs", type=int, help="how many at once; default: one for each GPU, or else 1")
    add("--cluster", choices=("slurm", "local"), help="submit through this executor of submitit")
    pairs("--submitit", metavar="OPTION=VALUE", help="for --cluster: slurm_partition=gpu")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Plans, runs and writes a study. The exit status is 1 if any of it failed."""
    args = _parser().parse_args(argv)
    # The jobs need the accelerators, and this process would keep their memory.
    jax.config.update("jax_platforms", "cpu")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with exit_on_user_error():
        failures = _run(args)
    if failures:
        sys.exit(f"error: {len(failures)} of the jobs failed. The same command tries them again.")


def _run(args: argparse.Namespace) -> dict[str, str]:
    study = load_study(args.config)
    study = dataclasses.replace(study, seeds=args.seeds or study.seeds)
    overrides = {field: _literal(value) for field, value in args.set}
    cells = Planner(overrides, _data_dirs(args.data)).cells(study)
    only: dict[str, list[str]] = {}
    for name, patterns in args.only:
        only.setdefault(name, []).extend(x.strip() for x in patterns.split(","))
    chosen, folder = select(cells, only), args.workdir.expanduser().resolve()
    name, setting = config_name(args.config), study.setting
    if overrides:
        changed = ", ".join(f"{field}={value}" for field, value in sorted(overrides.items()))
        name += f"-{digest(changed)}"
        setting = f"Run with {changed}, so not at the scale that the study describes."

    def filled() -> list[Filled]:
        touched = {cell.table.name for cell in chosen}
        return fill([x for x in cells if x.table.name in touched], folder, study.seeds, setting)

    # A mistake in the published figures should not wait for the last job.
    filled()
    jobs = jobs_for(chosen, args.config, folder, rescore=args.rescore)
    _print_plan(chosen, jobs, folder, args)
    execute = None if args.plan or not jobs else _executor(args, folder)
    try:
        return run_jobs(jobs, execute) if execute else {}
    finally:
        _write(filled(), args.workdir.expanduser() / "tables" / name, show=not args.plan)


def _data_dirs(pairs: Sequence[tuple[str, str]]) -> dict[str, str]:
    with needs_extra("train", "A study"):
        from transts_jax.data import DATASETS
    for name, folder in pairs:
        DATASETS.check(name)
        if not Path(folder).expanduser().exists():
            raise FileNotFoundError(f"--data gives {folder} for {name}, and it does not exist.")
    return {name: str(Path(folder).expanduser().resolve()) for name, folder in pairs}


def _executor(args: argparse.Namespace, folder: Path) -> Callable[[Sequence[Job]], Endings]:
    if args.cluster is None:
        if args.submitit:
            raise ValueError("--submitit needs --cluster.")
        return functools.partial(run_locally, slots=find_slots(args.jobs))
    with needs_extra("cluster", "--cluster"):
        from transts_jax.studies.cluster import create_executor, run_on_cluster
    options = {"slurm_array_parallelism": args.jobs} if args.jobs else {}
    options |= {name: _literal(value) for name, value in args.submitit}
    executor = create_executor(args.cluster, folder / "submitit", options)
    return functools.partial(run_on_cluster, executor=executor)


def _print_plan(
    cells: Sequence[Cell], jobs: Sequence[Job], folder: Path, args: argparse.Namespace
) -> None:
    runs = {run.name for cell in cells for run, _ in cell.repeats} | {job.name for job in jobs}
    to_train = sum(job.trains for job in jobs)
    print(
        f"{len(cells):,} cells need {len(runs):,} runs: {len(runs) - len(jobs):,} finished, "
        f"{to_train:,} to train, {len(jobs) - to_train:,} to score without training."
    )
    if not jobs:
        return
    slots = [] if args.cluster == "slurm" else find_slots(args.jobs)
    on_gpus = not slots or slots[0].gpu is not None
    cores = len(slots[0].cores) or os.cpu_count() or 1 if slots else 1
    speed = cost.GPU if on_gpus else cost.CORE._replace(operations=cores * cost.CORE.operations)
    estimator = cost.Estimator(speed, folder)
    seconds = [estimator.seconds(job) for job in jobs]
    rows = [
        (
            job.name,
            "yes" if job.trains else "no",
            str(len(job.requests)),
            cost.in_words(x) if x else "unknown",
        )
        for job, x in zip(jobs, seconds, strict=True)
    ]
    shown = rows if args.plan else rows[:_MOST_JOBS_LISTED]
    print_cells(("Run", "Trains", "Calibrators", "Time"), shown)
    if rows[len(shown) :]:
        print(f"... and {len(rows) - len(shown):,} more, which --plan lists.")
    total = sum(filter(None, seconds))
    cost_in_words = f"{cost.in_words(total)} of one GPU"
    if slots:
        where = f"{len(slots)} GPU{'s' * (len(slots) > 1)}" if on_gpus else "this CPU"
        cost_in_words = f"{cost.in_words(total / min(len(slots), len(jobs)))} on {where}"
    timed = {job.config.model.name for job in jobs} <= set(estimator.corrections)
    basis = "the times of finished runs" if timed else "counts of operations, so only roughly"
    print(f"Estimated cost: {cost_in_words}, going by {basis}.", flush=True)


def _write(tables: Sequence[Filled], folder: Path, *, show: bool) -> None:
    for filled in tables:
        for suffix, render in FORMATS.items():
            write_text(folder / f"{filled.table.name}.{suffix}", render(filled))
        if filled.table.draw:
            with replace_atomically(folder / f"{filled.table.name}.png") as file:
                draw(filled).savefig(file, format="png", dpi=130)
        if show and len(filled.table.columns.lines) <= _MOST_COLUMNS_PRINTED:
            headings, *rows = grid(filled)
            print(f"\n{filled.table.title}")
            print_cells(headings, rows)
            print(filled.legend)
    print(f"\nWrote {', '.join(filled.table.name for filled in tables)} in {folder}")
