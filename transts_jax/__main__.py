"""`python -m transts_jax` is the `transts` command."""

from transts_jax.cli import main

if __name__ == "__main__":
    main()
