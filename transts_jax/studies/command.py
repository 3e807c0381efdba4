"""The command line of `study.py`."""

import argparse
import ast
import collections
import dataclasses
import functools
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax

from transts_jax.core.names import import_file
from transts_jax.core.problems import exit_on_user_error, needs_extra
from transts_jax.experiments.config_files import config_name
from transts_jax.experiments.workdir import digest
from transts_jax.report.table import print_cells
from transts_jax.studies import cost
from transts_jax.studies.jobs import Endings, Job, Slot, find_slots, jobs_for, run_jobs, run_locally
from transts_jax.studies.plan import Cell, Planner, select
from transts_jax.studies.study import load_study
from transts_jax.studies.tables import Filled, fill, grid, write

_MOST_JOBS_LISTED = 10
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
        description="Trains and scores the runs that a study's tables lack, and writes the tables.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    pairs = functools.partial(add, type=_pair, action="append", default=[])
    add("--config", required=True, metavar="FILE[:VARIANT]", help="a study, as in configs/studies/")
    add("--workdir", type=Path, default=Path("runs/studies"), help="default: %(default)s")
    add(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="FILE",
        help="a Python file that registers your own methods; may be repeated",
    )
    pairs("--only", metavar="AXIS=LABEL,...", help="run these cells alone: table=table2, loss=mm*")
    add("--seeds", type=int, nargs="+", help="use these seeds in place of the study's")
    pairs("--data", metavar="NAME=DIR", help="the folder of a data set: cifar10=~/data")
    pairs("--set", metavar="FIELD=VALUE", help="change a field in every run: train.epochs=100")
    add("--plan", action="store_true", help="list every job, write the tables, and run nothing")
    add("--rescore", action="store_true", help="score the trained runs again, and start no other")
    add("--jobs", type=int, help="how many jobs run at once; default: one for each GPU, or else 1")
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
    for file in args.imports:
        import_file(file)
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
    imports = [Path(file).expanduser().resolve() for file in args.imports]
    jobs = jobs_for(chosen, args.config, folder, rescore=args.rescore, imports=imports)
    _print_plan(chosen, jobs, folder, args)
    execute = None if args.plan or not jobs else _executor(args, folder)
    try:
        return run_jobs(jobs, execute) if execute else {}
    finally:
        _write_and_print(filled(), args.workdir.expanduser() / "tables" / name, show=not args.plan)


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
        f"The study needs {_count(len(runs), 'run')} for {_count(len(cells), 'cell')}: "
        f"{len(runs) - len(jobs):,} finished, {to_train:,} to train, "
        f"{len(jobs) - to_train:,} to score without training."
    )
    if not jobs:
        return
    # Slurm decides how many jobs run at once, so there the estimate is for a single GPU.
    slots = [Slot(gpu="0")] if args.cluster == "slurm" else find_slots(args.jobs)
    if slots[0].gpu is None:
        cores = len(slots[0].cores) or os.cpu_count() or 1
        where, speed = "this CPU", cost.CORE._replace(operations=cores * cost.CORE.operations)
    else:
        where, speed = _count(len(slots), "GPU"), cost.GPU
    cost_model = cost.CostModel(speed, folder)
    seconds = [cost_model.seconds(job) for job in jobs]
    total = cost.in_words(sum(filter(None, seconds)) / min(len(slots), len(jobs)))
    timed = {job.config.model.name for job in jobs} <= set(cost_model.corrections)
    basis = "the times of finished runs" if timed else "a rough count of operations"
    print(f"That will take about {total} on {where}, going by {basis}.\n")
    rows = [
        (
            job.name,
            "train and score" if job.trains else "score",
            str(len(job.requests)),
            cost.in_words(x) if x else "unknown",
        )
        for job, x in zip(jobs, seconds, strict=True)
    ]
    shown = rows if args.plan else rows[:_MOST_JOBS_LISTED]
    print_cells(("Run", "Work", "Calibrators", "Time"), shown)
    if rows[len(shown) :]:
        print(f"... and {len(rows) - len(shown):,} more, which --plan lists.")
    sys.stdout.flush()


def _write_and_print(tables: Sequence[Filled], folder: Path, *, show: bool) -> None:
    """Writes the files. Then prints the outcome, the tables that fit, and each note once."""
    for filled in tables:
        write(filled, folder)
    summaries = [summary for filled in tables for summary in filled.summaries]
    statuses = collections.Counter(summary.status for summary in summaries)
    print(f"\nWrote {', '.join(filled.table.name for filled in tables)} in {folder}")
    print(f"Cells: {', '.join(f'{count:,} {status}' for status, count in statuses.items())}.")
    if not show:
        return
    notes = [tables[0].setting]
    for filled in tables:
        if len(filled.table.columns.lines) > _MOST_COLUMNS_PRINTED:
            notes.append(f"Tables of over {_MOST_COLUMNS_PRINTED} columns are in the files alone.")
            continue
        headings, *rows = grid(filled)
        print(f"\n{filled.table.title}\n{filled.contents} {filled.credit}".rstrip())
        print_cells(headings, rows)
    if noted := sum(bool(summary.notes) for summary in summaries):
        notes.append(f"The CSV's notes column has a warning or remark for {_count(noted, 'cell')}.")
    print("", *dict.fromkeys(filter(None, notes)), sep="\n")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
