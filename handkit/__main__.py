"""`python -m handkit`, which is how `torchrun` and `accelerate launch` start the command."""

from handkit.cli import main

if __name__ == "__main__":
    main()
