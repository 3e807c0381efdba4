"""The flags of `transts npc`."""

import argparse
from pathlib import Path
from typing import Any

from transts_jax.cli import arguments as shared


def add_commands(commands: Any) -> None:
    """Adds the command to the subparsers."""
    npc = commands.add_parser(
        "npc",
        help="fit NPC, which corrects the predicted class",
        description="Fits NPC on a classifier's scores and embeddings for the rows that it was "
        "trained on. It needs no labels for them. `transts apply` takes the result.",
        epilog="example: transts npc train.csv --kind logits --validation val.csv --label label "
        "--out npc.json",
    )
    npc.add_argument("file", type=Path, help=f"the training rows: {shared.FORMATS}")
    npc.add_argument("--out", type=Path, required=True, metavar="FILE", help="the JSON to write")
    npc.add_argument(
        "--validation",
        type=Path,
        metavar="FILE",
        help="held-out rows with noisy labels, to check the correction and calibrate it",
    )
    shared.add_label_arguments(npc, required=False)
    shared.add_embeddings_argument(npc)
    npc.add_argument("--no-embeddings", action="store_true", help="use the scores alone")
    npc.add_argument(
        "--prior",
        choices=("denoised", "broad", "published"),
        default="denoised",
        help="how neighbours vote on a row's true class (default: denoised)",
    )
    npc.add_argument(
        "--strength",
        type=float,
        metavar="RHO",
        help="of the prior (default: 5, or 50 / classes if more)",
    )
    npc.add_argument("--seed", type=int, default=0, help="for the fit (default: 0)")
    shared.add_noise_arguments(npc)
    shared.add_json_argument(npc)
    npc.set_defaults(run=_npc)


def _npc(arguments: argparse.Namespace) -> None:
    from transts_jax.cli.correcting import run_npc

    run_npc(arguments)
