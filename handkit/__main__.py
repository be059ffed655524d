"""`python -m handkit`, which is how `torchrun` and `accelerate launch` start the command."""

from handkit.cli import run

if __name__ == "__main__":
    run()
