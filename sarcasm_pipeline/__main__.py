"""`python -m sarcasm_pipeline` is the `sarc` command."""

from sarcasm_pipeline.cli import main

if __name__ == "__main__":
    main(prog_name="sarc")
