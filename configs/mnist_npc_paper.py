"""MNIST with 40% instance-dependent noise, on the NPC paper's protocol: hours on a CPU.

It serves the rows CE and CE with NPC.

    python calibrate.py --config=configs/mnist_npc_paper.py[:quick] [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from transts_jax.experiments import recipes


def get_config(variant: str | None = None) -> ConfigDict:
    config = recipes.npc_paper("mnist")
    config.noise.kind, config.noise.rate = "instance_dependent", 0.4
    return recipes.with_variant(config, variant)
