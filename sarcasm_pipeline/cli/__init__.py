"""The `sarc` command: parse, call, print. Commands import the library late, so that --help is quick."""

import click

from sarcasm_pipeline.cli import pipeline, studies
from sarcasm_pipeline.core.version import VERSION

COMMANDS = [
    *(pipeline.demo, pipeline.extract, pipeline.train, studies.evaluate, pipeline.info),
    *(studies.ablate, studies.sweep, studies.reproduce, studies.report),
]


@click.group(commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(VERSION, prog_name="sarc")
def main() -> None:
    """Detect sarcasm in image+text posts.

    Frozen encoders run once (extract). Light heads then train on the cached features (train) and are
    scored (eval). Start with `sarc demo`.
    """
