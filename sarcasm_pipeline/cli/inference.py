"""The commands for new posts."""

import functools
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.compute import compute_flags
from sarcasm_pipeline.cli.output import Reply, command
from sarcasm_pipeline.cli.reading import reading_flags
from sarcasm_pipeline.core.posts import Post, clean_text
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import printable, shortened

if TYPE_CHECKING:
    from sarcasm_pipeline.data.columns import ReadingOptions
    from sarcasm_pipeline.inference.ensemble import EnsembleChoice
    from sarcasm_pipeline.workers.executor import Executor

_TEXT_SHOWN = 280  # Characters of a post, in a terminal


def _runs(function: options.Function) -> options.Function:
    """Add the flags that open runs. The command gets them as `choice`."""

    @click.option(
        "--run",
        "runs",
        multiple=True,
        metavar="RUN",
        help="A run's folder, or its Hugging Face id. Repeat for an ensemble.  [default: ready, which comes with sarc]",
    )
    @options.precision_target
    @options.own_head
    @click.option("--encoder", "encoders", multiple=True, type=options.PATH, help="Where a local encoder is now.")
    @compute_flags(["fp32"], "On CUDA, use fp32 also where the run's features were made in fp16.")
    @functools.wraps(function)
    def call(
        runs: tuple[str, ...],
        precision_target: float | None,
        head: str | None,
        encoders: tuple[Path],
        compute: Any,
        **rest: Any,
    ) -> Any:
        from sarcasm_pipeline.inference.ensemble import EnsembleChoice
        from sarcasm_pipeline.runs.locate import locate_run

        folders = [locate_run(run) for run in runs or [None]]
        return function(choice=EnsembleChoice(folders, head, encoders, precision_target, compute), **rest)

    return call


def _one_post(function: options.Function) -> options.Function:
    """Add the flags that give one post. The command gets it as `post`, or None."""

    @click.option("--text", default="", help="The post's text.")
    @click.option(
        "--image",
        "images",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False),
        help="Its picture. Repeat for more.",
    )
    @click.option("--context", multiple=True, help="The post that it replies to. Repeat for a thread, oldest first.")
    @click.option("--tags", default="", help="Words for its picture, if the run was trained on image tags.")
    @click.option("--ocr-text", default="", help="The words in its picture, in place of those that sarc would read.")
    @functools.wraps(function)
    def call(text: str, images: tuple[str], context: tuple[str], tags: str, ocr_text: str, **rest: Any) -> Any:
        from sarcasm_pipeline.inference.given import post_from

        given = text or images or context or tags or ocr_text
        return function(post=post_from(text, images, tags, ocr_text, context) if given else None, **rest)

    return call


@command("predict")
@_runs
@_one_post
@click.option("--data", type=options.PATH, help="A file of posts, or a folder with metadata.jsonl.")
@options.image_dir
@options.ocr
@reading_flags
@options.workers
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Write to this .csv or .jsonl file.")
def predict(
    choice: "EnsembleChoice",
    post: Post | None,
    data: Path | None,
    image_dir: Path | None,
    ocr: Path | None,
    reading: "ReadingOptions",
    executor: "Executor",
    out: Path | None,
) -> Reply:
    """Score one post, or a file of any length.

    A row that cannot be scored gets an error in its place, and the others go on.
    """
    if bool(data) == bool(post):
        raise click.UsageError("Give either --data FILE, or one post with --text and --image.")
    if not data and (ocr or executor.remote):
        raise click.UsageError("--ocr, --workers and --ray-address go with --data. One post takes --ocr-text.")
    from sarcasm_pipeline.data.ocr import read_ocr
    from sarcasm_pipeline.data.tables import open_table
    from sarcasm_pipeline.inference import files, rows
    from sarcasm_pipeline.inference.ensemble import Ensemble
    from sarcasm_pipeline.inference.share import ScoreTally

    file = open_table(data, reading, image_dir) if data else None
    if out:
        files.check_destination(out, file.path if file else None)
    as_json = click.get_current_context().params["as_json"]
    choice, scores = choice.settled(), ScoreTally()
    predictions: Iterable[rows.Prediction] = []
    if file:
        inside = read_ocr(ocr, reading.encoding) if ocr else None
        predictions = scores.of(rows.score_file(choice, file, inside, executor, show_progress=bool(out or as_json)))
    elif post:
        ensemble = Ensemble(choice)
        predictions = [{"id": "1", **verdict, "error": None} for verdict in ensemble.judge([ensemble.read(post)])]
    if as_json:
        predictions = list(predictions)
    reads_ocr = rows.reads_ocr(choice)
    if out:
        files.write_predictions(out, rows.columns(file, reads_ocr), predictions)
    elif not as_json:
        stdout = sys.stdout  # An executor on Ray redirects it.
        # Scripts read the lines of a pipe by position, so only a terminal gets the texts.
        text_key = rows.field_keys(file, reads_ocr).get("text") if file and stdout.isatty() else None
        for number, prediction in enumerate(predictions):
            click.echo(("" if number else f"probability  {'verdict':13}  id\n") + _line(prediction), stdout)
            if text_key and prediction[text_key]:
                click.echo(f"{'':13}{_start_of(prediction[text_key])}", stdout)
            if reads_ocr and prediction["ocr"] and not prediction["error"]:
                click.echo(f"{'':13}{_picture_words(prediction)}", stdout)
    document: dict[str, Any] = {"predictions": predictions, "threshold": choice.threshold}
    if file:
        note(str(share := scores.share(choice.runs)))
        document["share"] = asdict(share)
        if not (out or as_json or sys.stdout.isatty()):
            note("To see each post beside its score, add --out scored.csv.")
    elif not as_json:
        note(f"A post counts as sarcastic from probability {choice.threshold:.3g}.")
    return Reply(document, [str(out)] if out else [])


def _line(prediction: dict[str, Any]) -> str:
    if prediction["error"]:
        return printable(f"{'':11}  {'error':13}  {prediction['id']}  ({prediction['error']})")
    verdict = "sarcastic" if prediction["label"] else "not sarcastic"
    notes = f"  ({', '.join(prediction['notes'])})" if prediction["notes"] else ""
    return printable(f"{prediction['probability']:11.3f}  {verdict:13}  {prediction['id']}{notes}")


def _start_of(text: object) -> str:
    return printable(shortened(clean_text(str(text)), _TEXT_SHOWN))


def _picture_words(verdict: dict[str, Any]) -> str:
    return printable(f"In the picture: {clean_text(str(verdict['ocr']))}")


@command("explain")
@_runs
@_one_post
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Draw a heat map into this .png file.")
def explain(choice: "EnsembleChoice", post: Post | None, out: Path | None) -> Reply:
    """Show which side, words and picture regions move a post's score."""
    if not post:
        raise click.UsageError("Give a post with --text and --image.")
    if out and (out.suffix.lower() != ".png" or (out.exists() and any(out.samefile(p.path) for p in post.pictures))):
        raise click.UsageError("--out must end in .png, and must not be the post's own picture.")
    from sarcasm_pipeline.cli.descriptions import explanation_summary
    from sarcasm_pipeline.inference.ensemble import Ensemble, decoded
    from sarcasm_pipeline.inference.explain import explain

    explanation = explain(Ensemble(choice), post)
    if out:
        from sarcasm_pipeline.inference.heat_map import draw_explanation

        draw_explanation(explanation, decoded(post.pictures), out)
    verdict, *effects = explanation_summary(explanation)
    read = [_picture_words(explanation)] if explanation.get("ocr") else []
    return Reply(explanation, [verdict, *read, *effects, *([f"\n{out}"] if out else [])])


@command("serve")
@_runs
@click.option("--host", default="127.0.0.1", help="Whoever can reach this address can use the server.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
def serve(choice: "EnsembleChoice", host: str, port: int) -> Reply:
    """Serve a page, and an API, that score and explain posts."""
    from sarcasm_pipeline.serve.server import serve

    def announce(url: str) -> None:
        as_json = click.get_current_context().params["as_json"]
        click.echo(json.dumps({"url": url}) if as_json else f"Serving at {url}  (Ctrl-C stops it)")

    with suppress(KeyboardInterrupt):
        serve(choice, host, port, announce)
    return Reply(None, [])
