"""The commands that use a finished run: on new posts, and to publish it."""

import functools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sarcasm_pipeline.cli import options
from sarcasm_pipeline.cli.data_flags import reading_flags
from sarcasm_pipeline.cli.feed_report import Report, report_flags
from sarcasm_pipeline.cli.options import compute_flags
from sarcasm_pipeline.cli.output import Reply, command
from sarcasm_pipeline.core.posts import Post, clean_text
from sarcasm_pipeline.core.progress import note
from sarcasm_pipeline.core.wording import printable, shortened

if TYPE_CHECKING:
    from sarcasm_pipeline.data.columns import ReadingOptions
    from sarcasm_pipeline.inference.ensemble import EnsembleOptions
    from sarcasm_pipeline.report.tables import Table
    from sarcasm_pipeline.workers.executor import Executor

_TEXT_SHOWN, _ID_COLUMN = 280, 40  # Characters


def _runs(function: options.Function) -> options.Function:
    """Add the flags that open runs. The command gets them as `ensemble`."""

    @click.option(
        "--run",
        "runs",
        multiple=True,
        metavar="RUN",
        help="A run's folder, or its Hugging Face id. Repeat for an ensemble.  [default: ready, which comes with sarc]",
    )
    @click.option("--threshold", type=float, help="Call a post sarcastic from this probability.  [default: the run's]")
    @options.precision_target
    @options.own_head
    @click.option("--encoder", "encoders", multiple=True, type=options.PATH, help="Where a local encoder is now.")
    @compute_flags(["fp32"], "Exact scores, where the ready model would run in int8, or a run on CUDA in fp16.")
    @functools.wraps(function)
    def call(
        runs: tuple[str, ...],
        threshold: float | None,
        precision_target: float | None,
        head: str | None,
        encoders: tuple[Path],
        compute: Any,
        **rest: Any,
    ) -> Any:
        from sarcasm_pipeline.inference.detector import RunChoice

        choice = RunChoice(runs or (None,), head, encoders, precision_target, threshold, compute)
        return function(ensemble=choice.located(), **rest)

    return call


def _one_post(function: options.Function) -> options.Function:
    """Add the flags that give one post. The command gets it as `post`, or None."""

    @click.option("--text", "texts", multiple=True, help="The post's text.")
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
    def call(
        texts: tuple[str, ...], images: tuple[str], context: tuple[str], tags: str, ocr_text: str, **rest: Any
    ) -> Any:
        from sarcasm_pipeline.data.memory import post_from

        if texts[1:]:
            raise click.UsageError("--text takes one post. Give several as a file, with `sarc predict --data`.")
        text = "".join(texts)
        any_part = text or images or context or tags or ocr_text
        return function(post=post_from(text, images, tags, ocr_text, context) if any_part else None, **rest)

    return call


@command("predict")
@_runs
@_one_post
@click.option(
    "--data",
    type=options.PATH,
    help="A file of posts, a folder of pictures, or - for JSON Lines on standard input.",
)
@options.image_dir
@options.ocr
@reading_flags
@options.workers
@report_flags
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write to this .csv, .jsonl, .parquet or .xlsx file, or with - to standard output, as JSON Lines.",
)
def predict(
    ensemble: "EnsembleOptions",
    post: Post | None,
    data: Path | None,
    image_dir: Path | None,
    ocr: Path | None,
    reading: "ReadingOptions",
    executor: "Executor",
    report: Report | None,
    out: Path | None,
) -> Reply:
    """Score one post, or a file of any length.

    A row that cannot be scored gets an error in its place, and the others go on.
    """
    if bool(data) == bool(post):
        raise click.UsageError("Give either --data FILE, or one post with --text and --image.")
    if not data and (ocr or executor.remote):
        raise click.UsageError("--ocr, --workers and --ray-address go with --data. One post takes --ocr-text.")
    from sarcasm_pipeline.data.sources import read_ocr
    from sarcasm_pipeline.data.tables import open_table, table_path
    from sarcasm_pipeline.inference import tables, writers
    from sarcasm_pipeline.inference.ensemble import Ensemble

    as_json, piped = click.get_current_context().params["as_json"], out == Path("-")
    if piped and as_json:
        raise click.UsageError("--out - and --json both write to standard output. Keep one.")
    out = None if piped else out
    if out:
        writers.check_destination(out, [data and table_path(data), ocr])
    file, extras = open_table(data, reading, image_dir) if data else None, ensemble.extra_keys()
    predictions: Iterable[dict[str, Any]] = []
    if file:
        inside = read_ocr(ocr, reading.encoding) if ocr else None
        file = report.follow(file, reading) if report else file
        shows_progress = bool(out or as_json or report) and not piped
        predictions = tables.score_file(ensemble, file, inside, executor, shows_progress, summarise=not report)
        predictions = report.counted(predictions) if report else predictions
    elif post:
        predictions = [one := {"id": "1", **Ensemble(ensemble).predict_one(post), "error": None}]
        # A verdict needs explaining only where it is not the likelier of the two.
        if not as_json and one["label"] is not None and one["label"] != (one["probability"] >= 0.5):
            note(f"A post counts as sarcastic from probability {ensemble.threshold:.3g}.")
    document: dict[str, Any] | None = None
    if as_json:
        predictions = list(predictions)
        flagged = sum(one["label"] == 1 for one in predictions)
        document = {"predictions": predictions, "threshold": ensemble.threshold, "flagged": flagged}
        document |= {"report": str(report.out)} if report else {}
    if out:
        writers.write_predictions(out, tables.columns(file, extras), predictions)
    elif piped:
        writers.write_json_lines(sys.stdout.buffer, predictions)
    elif not (as_json or report):
        _print_lines(predictions, tables.field_keys(file, extras).get("text") if file else None, extras)
    lines = report.write(ensemble, predictions) if report else []
    if piped and lines:
        note("\n".join(lines))
    return Reply(document, [] if piped else [*lines, *([str(out)] if out else [])])


def _print_lines(predictions: Iterable[dict[str, Any]], text_key: str | None, extras: list[str]) -> None:
    """A line for each post, as it is scored."""
    stdout = sys.stdout  # An executor on Ray redirects it.
    for number, one in enumerate(predictions):
        if not number:  # A file's ids are row numbers, or about as long as its first.
            width = max(4, min(len(one["id"]), _ID_COLUMN))
            click.echo(f"probability  {'verdict':13}  {'id'.ljust(width) + '  text' if text_key else 'id'}", stdout)
        score = f"{'':11}  {'error' if one['error'] else 'no verdict':13}"
        if one["probability"] is not None:
            score = f"{one['probability']:11.3f}  {'sarcastic' if one['label'] else 'not sarcastic':13}"
        text = shortened(clean_text(str(one[text_key] or "")), _TEXT_SHOWN) if text_key else ""
        remark = one["error"] or ", ".join(one["notes"])
        words = _picture_words(one) if "ocr" in extras and one["ocr"] and not one["error"] else ""
        passage = _passage(one) if "passage" in extras and one["passage"] and one["label"] else ""
        cells = score, one["id"].ljust(width if text_key else 1), text, words, passage, remark and f"({remark})"
        click.echo(printable("  ".join(filter(None, cells)).rstrip()), stdout)


def _picture_words(prediction: dict[str, Any]) -> str:
    return printable(f"In the picture: {clean_text(str(prediction['ocr']))}")


def _passage(prediction: dict[str, Any]) -> str:
    return printable(f"Deciding passage: {prediction['passage']}")


@command("explain")
@_runs
@_one_post
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="Draw a heat map into this .png file.")
def explain(ensemble: "EnsembleOptions", post: Post | None, out: Path | None) -> Reply:
    """Show which side, words and picture regions move a post's score."""
    if not post:
        raise click.UsageError("Give a post with --text and --image.")
    if out and (out.suffix.lower() != ".png" or (out.exists() and any(out.samefile(p.path) for p in post.pictures))):
        raise click.UsageError("--out must end in .png, and must not be the post's own picture.")
    from sarcasm_pipeline.data.pictures import decoded
    from sarcasm_pipeline.inference.ensemble import Ensemble
    from sarcasm_pipeline.inference.explain import draw_explanation, explain

    explanation = explain(Ensemble(ensemble), post)
    if out:
        draw_explanation(explanation, decoded(post.pictures), out)
    return Reply(explanation, [*_explanation_parts(explanation), *([f"\n{out}"] if out else [])])


def _explanation_parts(explanation: dict[str, Any]) -> "Iterator[str | Table]":
    from sarcasm_pipeline.inference.explain import verdict_in_words
    from sarcasm_pipeline.report.tables import Table

    yield verdict_in_words(explanation)
    if explanation.get("ocr"):
        yield _picture_words(explanation)
    if explanation["probability"] is None:
        return
    if explanation.get("passage"):
        yield _passage(explanation)
    yield "An effect is the log-odds lost when a part is taken away: above 0, it speaks for sarcasm."
    yield Table("Sides", ["side", "effect"], [[side, f"{by:+z.2f}"] for side, by in explanation["sides"].items()])
    for key, title in {"words": "words", "ocr_words": "words in the picture", "tags": "tags"}.items():
        if strongest := sorted(explanation[key], key=lambda word: -abs(word["effect"]))[:8]:
            rows = [[word["word"], f"{word['effect']:+z.2f}"] for word in strongest]
            yield Table(f"The strongest {title}", ["word", "effect"], rows)
    for number, grid in enumerate(grids := explanation["regions"], 1):
        rows = [
            [name, *(f"{effect:+z.2f}" for effect in row)]
            for name, row in zip(("top", "", "", "bottom"), grid, strict=True)
        ]
        yield Table(
            f"Picture {number}: regions" if grids[1:] else "Picture regions", ["", "left", "", "", "right"], rows
        )
    if gates := explanation["gates"]:
        yield Table("Gate", ["experts", "weight"], [[name, f"{weight:.1%}"] for name, weight in gates.items()])


@command("serve")
@_runs
@click.option("--host", default="127.0.0.1", help="Whoever can reach this address can use the server.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 takes a free one.")
def serve(ensemble: "EnsembleOptions", host: str, port: int) -> Reply:
    """Serve a page, and an API, that score and explain posts."""
    from sarcasm_pipeline.serve.app import serve

    def announce(url: str) -> None:
        as_json = click.get_current_context().params["as_json"]
        click.echo(json.dumps({"url": url}) if as_json else f"Serving at {url}  (Ctrl-C stops it)")

    with suppress(KeyboardInterrupt):
        serve(ensemble, host, port, announce)
    return Reply(None, [])


@command("pack")
@click.option("--run", required=True, metavar="RUN", help="The run's folder.")
@click.option("--out", required=True, type=options.PATH, help="A new or empty folder.")
@click.option("--language", metavar="CODE", help="Of its posts. With en, other languages get no verdict.")
@click.option("--onnx/--no-onnx", default=True, help="Add ONNX graphs, which are as large as the encoders.")
def pack(run: str, out: Path, language: str | None, onnx: bool) -> Reply:
    """Copy a run for publishing: with a model card and ONNX graphs, and with nothing of its posts."""
    if language and not re.fullmatch("[a-z]{2}", language := language.strip().lower()):
        raise click.UsageError("Give --language two letters, such as en.")
    from sarcasm_pipeline.runs.folder import Run
    from sarcasm_pipeline.runs.locate import locate_run
    from sarcasm_pipeline.sharing.packing import Pack

    files = Pack.of(Run(locate_run(run)), language).write(out, onnx)
    size = sum(path.stat().st_size for path in files)
    advice = f"Complete {out / 'README.md'}, then publish it with: hf upload OWNER/NAME {out}"
    return Reply(
        {"run": str(out), "files": list(map(str, files)), "bytes": size},
        [
            f"Packed {size / 1e6:,.1f} MB into {out}." + " Without the graphs (--no-onnx) it is far smaller." * onnx,
            advice,
        ],
    )
