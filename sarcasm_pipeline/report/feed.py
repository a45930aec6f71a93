"""The feed report: how much of a scored feed is sarcastic, where and when, with its clearest examples."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from difflib import SequenceMatcher
from typing import Any

import numpy as np
from ftfy.fixes import unescape_html

from sarcasm_pipeline.core.errors import DamagedError, InputError
from sarcasm_pipeline.core.posts import Post
from sarcasm_pipeline.core.wording import in_a_line, printable, quoted, shortened
from sarcasm_pipeline.metrics import decide, outcomes, wilson_interval
from sarcasm_pipeline.metrics.intervals import FEWEST_FOR_A_SHARE, true_share
from sarcasm_pipeline.report import plots
from sarcasm_pipeline.report.cards import Cards, Marked, card_of, thumbnails
from sarcasm_pipeline.report.page import Part, Section, render
from sarcasm_pipeline.report.summary import Sentence
from sarcasm_pipeline.report.tables import Table
from sarcasm_pipeline.report.tally import Example, Flagged, Group, Tally
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.runs.locate import READY
from sarcasm_pipeline.runs.seen import shared_validation
from sarcasm_pipeline.runs.validation import chance_warnings

# So that the page can be mailed
_MOST_GROUPS, _MOST_PANELS = 20, 8
_EXAMPLES, _FEW_GROUPS = 8, 5  # More groups than that get half as many each.
_MOST_PICTURES, _PICTURE_SIDE = 2, 360
_MOST_AROUND, _LONGEST_NAME = 400, 60  # Characters
_MOST_PERIODS = {"day": 20, "week": 60, "month": 60, "year": 200}

_FEWEST_FLAGGED = 10  # Validation posts, to give a precision
_DRAWS = 10_000
_MOST_SENTENCES = 12
_SENTENCE = re.compile(r"\S.*?(?:[.!?…]+[\"')]*(?=\s)|(?=\n)|\Z)", re.DOTALL)
_INTERVALS = (
    "A 95% interval says how far a share could move on other posts of the same kind. It does not cover the model's "
    "errors. Where two intervals overlap by much, the difference may be chance. Reposts count, but narrow no interval."
)


@dataclass(frozen=True)
class Scorer:
    """What gave the verdicts."""

    runs: Sequence[Run]
    threshold: float
    predict: Callable[[Post], Mapping[str, Any]]


def feed_report(tally: Tally, scorer: Scorer, date_order: str | None = None) -> tuple[str, list[Sentence]]:
    """The page, and the sentences that it opens with. `date_order` is one of `tally.DATE_ORDERS`."""
    whole, examples = tally.whole(), _Examples(scorer)
    groups = {column: tally.groups(column, _MOST_GROUPS) for column in tally.by}
    first = [(column, group) for column in tally.by[:1] for group in groups[column][0]]
    time = list(_over_time(tally, whole, first, date_order)) if "date" in tally.file.fields else []
    opening = [*_counts_in_words(tally, whole, scorer), *_true_share_in_words(tally)]
    opening += [Sentence(one, warning=True) for run in scorer.runs for one in chance_warnings(run.record())]
    opening += [part for part in time if isinstance(part, Sentence)]
    clearest = [examples.cards("The flagged posts with the highest probability", whole, tally.examples(_EXAMPLES))]
    sections = [
        Section("Summary", [*opening]),
        *(Section(f"By {column}", list(_by_column(tally, column, *of, examples))) for column, of in groups.items()),
        Section("Over time", [part for part in time if not isinstance(part, Sentence)]),
        Section("Clearest examples", [*clearest] if whole.flagged else []),
    ]
    names = ("the ready model" if run.path == READY else run.path.resolve().name for run in scorer.runs)
    about = f"with {in_a_line([*names])}. A post is flagged from probability {scorer.threshold:.3g}."
    title = f"Sarcasm in {tally.file.path.name if tally.file.path else 'these posts'}"
    page = render(title, about, [section for section in sections if section.parts])
    return page.encode(errors="replace").decode(), opening  # A post may end in half an emoji.


def _counts_in_words(tally: Tally, whole: Group, scorer: Scorer) -> Iterator[Sentence]:
    share = f" ({whole.share.value:.1%} of those with a verdict)" if whole.scored else ""
    answer = (
        f"Of {_posts(whole.read)} read, {_were(whole.flagged)} flagged as sarcastic{share}, and "
        f"{_were(whole.read - whole.scored)} left without a verdict."
    )
    flagged = tally.flagged()
    if flagged.labelled:
        answer += f" Of the flagged, {flagged.labelled:,} have a label, by which {flagged.wrong:,} are wrong."
    expected, rests_on = _expected_wrong(flagged, whole, scorer) if whole.flagged > flagged.labelled else ("", "")
    yield Sentence(rests_on, answer=f"{answer} {expected}".strip())
    if tally.unscored:
        reasons = in_a_line([f"{count:,} {reason}" for reason, count in tally.unscored.most_common()], 5)
        error = f" The first error is at {shortened(tally.first_error, 300)}" if tally.first_error else ""
        yield Sentence(f"Without a verdict, and in no share: {reasons}.{error}")


def _expected_wrong(known: Flagged, whole: Group, scorer: Scorer) -> tuple[str, str]:
    """Of the flagged posts without a label, and what that rests on. Picked validation posts stand for no feed."""
    which = _unlabelled(whole, known.labelled)
    records, validation = [run.record() for run in scorer.runs], None
    with suppress(DamagedError):  # A model scores without that file.
        if not any(record.chosen for record in records):
            validation = shared_validation([run.seen() for run in scorer.runs])
    if validation and (flagged := decide(validation[1], scorer.threshold)).sum() >= _FEWEST_FLAGGED:
        return _by_validation(validation[0], flagged, whole, known.labelled)
    if all(record.calibrated for record in records):
        return f"Expect about {known.expected_wrong:,.0f} of {which} to be wrong.", (
            "That rests on the model's own probabilities, which are fitted to the labels that it learnt from. It has "
            "too few fair validation posts to check them, so this is a rough figure."
        )
    return f"How many of {which} are wrong is not known.", (
        "The model has too few fair validation posts, and its probabilities are not calibrated."
    )


def _by_validation(labels: np.ndarray, flagged: np.ndarray, whole: Group, labelled: int = 0) -> tuple[str, str]:
    """A precision holds only where sarcasm is as common as among the validation posts.

    So if fewer posts are flagged here, the model's rates of hits and of false alarms say how rare it is.
    """
    counts, random = outcomes(labels, flagged).sum(0), np.random.default_rng(0)
    which = _unlabelled(whole, labelled)
    tn, fp, fn, tp = random.dirichlet(counts + 0.5, _DRAWS).T
    wrong, then = fp / (fp + tp), "Where sarcasm is rarer, or the posts are of another kind, more may be wrong."
    if whole.share.high < wilson_interval(flagged.sum(), len(flagged))[0]:
        if whole.share.value < (false_alarms := counts[1] / max(1, (labels == 0).sum())):
            return f"How many of {which} are wrong is not known, and it may be most of them.", (
                f"The model flags fewer of these posts than of its sincere validation posts "
                f"({false_alarms:.1%}), so its rate of false alarms does not hold here."
            )
        share = random.beta(whole.flagged + 0.5, whole.scored - whole.flagged + 0.5, _DRAWS)
        alarms, hits = fp / (fp + tn), tp / (tp + fn)
        sarcastic = ((share - alarms) / np.maximum(hits - alarms, 1e-9)).clip(0, 1)
        wrong = np.maximum(wrong, (1 - sarcastic) * alarms / share).clip(max=1)
        then = (
            "It flags fewer of these posts, so the figure takes sarcasm to be rarer here, and false alarms as common."
        )
    low, middle, high = np.percentile(random.binomial(whole.flagged - labelled, wrong), [2.5, 50, 97.5])
    return f"Expect about {middle:,.0f} of {which} to be wrong (95% interval: {low:,.0f} to {high:,.0f}).", (
        f"That rests on the model's {len(labels):,} validation posts, of which {labels.mean():.0%} are sarcastic: "
        f"it flags {flagged.sum():,} of them, {counts[1]:,.0f} wrongly. {then}"
    )


def _unlabelled(whole: Group, labelled: int) -> str:
    return f"the other {whole.flagged - labelled:,}" if labelled else "the flagged"


def _true_share_in_words(tally: Tally) -> Iterator[Sentence]:
    posts, labelled, random, problem = tally.labels()
    if problem:
        yield Sentence(f"The file's labels are not counted. {problem}", warning=True)
    labels = f"{labelled.posts:,} of the {posts:,} different posts are labelled, {labelled.sarcastic:,} as sarcastic"
    drawn = f"{random.posts:,} of them were drawn at random, and {random.sarcastic:,} of those are sarcastic."
    if share := true_share(posts, labelled, random):
        answer = f"By the labels, the true share of sarcastic posts is {share.in_words()}."
        yield Sentence(f"{labels}. {drawn * bool(random.posts)}".strip(), answer=answer)
    else:
        so_far = f" {labels}, but only {random.posts:,} of them were drawn at random." * bool(labelled.posts)
        yield Sentence(
            "The share that is flagged is not the true share: it has the false alarms, and lacks what the model missed."
            f"{so_far} The true share takes at least {FEWEST_FOR_A_SHARE} labels of posts that are drawn at random, "
            "which `sarc label --data FILE` asks for. A file's own labels count if their column is called `sarcastic`."
        )


class _Examples:
    """A post may stand in several groups, and is prepared once."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._marked = scorer, dict[Post, list[Marked]]()

    def cards(self, title: str, group: Group, examples: Sequence[Example]) -> Cards:
        urls, cards = thumbnails([one.post for one in examples], _MOST_PICTURES, _PICTURE_SIDE), []
        for post, probability, passage, times in examples:
            if post not in self._marked:
                self._marked[post] = _marked(post, passage, self._scorer)
            often = f"Posted {times:,} times." * (times > 1)
            cards.append(card_of(post, often, f"Probability of sarcasm: {probability:.2f}.", urls, self._marked[post]))
        count = f"{group.flagged:,} of {_posts(group.scored)} are flagged."
        return Cards(title, f"{count} Of several sentences, the one that tells most is marked.", cards, open=True)


def _by_column(
    tally: Tally, column: str, groups: list[Group], others: int, rest: Group | None, examples: _Examples
) -> Iterator[Part]:
    groups = sorted(groups, key=lambda group: -group.share.value if group.scored else 1)
    named = [group._replace(name=_name(group.name)) for group in groups]
    named += [rest._replace(name=f"the {others:,} rarer values")] if rest else []
    if shares := [(group.name, group.share) for group in named if group.scored]:
        yield plots.shares_by_group(shares)
    yield _groups_table(f"Flagged posts by {column}", column, named)
    for group in (group for group in groups if group.flagged):
        found = tally.examples(_EXAMPLES // 2 if groups[_FEW_GROUPS:] else _EXAMPLES, (column, group.name))
        yield examples.cards(f"{_name(group.name)}: the clearest examples", group, found)


def _over_time(tally: Tally, whole: Group, groups: Sequence[tuple[str, Group]], order: str | None) -> Iterator[Part]:
    """For all posts, and for each of the largest `groups`. Sentences are what the reader is warned of."""
    column, orders = quoted(tally.file.fields["date"]), [order] if order else tally.date_orders()
    if len(orders) != 1:
        example = f"{quoted(tally.date_in_digits)} in {column} could have the day first, or the month"
        problem = example if orders else f"some dates in {column} have the day first, and others the month"
        flag = ", or tell `sarc predict` which it is with `--dates day-first` or `--dates month-first`" * bool(orders)
        yield Sentence(f"There is no chart over time: {problem}. Write dates as 2025-03-31{flag}.", warning=True)
        return
    for unit, most in _MOST_PERIODS.items():
        if len(periods := list(tally.periods(orders[0], unit))) <= most:
            break
    if undated := whole.read - sum(period.read for period in periods):
        lack = f"{undated:,} of {_posts(whole.read)} have no date in {column} that can be read, such as 2025-03-31"
        yield Sentence(f"{lack}, and are in no chart over time.", warning=True)
    series = [("All posts", periods)]
    series += [
        (f"{by}: {_name(group.name)}", list(tally.periods(orders[0], unit, (by, group.name))))
        for by, group in (groups[:_MOST_PANELS] if groups[1:] else [])
    ]
    shares = [(title, {date.fromisoformat(p.name): p.share for p in of if p.scored}) for title, of in series]
    if shares[0][1]:
        yield plots.shares_over_time(unit, [(title, of) for title, of in shares if of])
        yield _groups_table(f"Flagged posts by {unit}", unit if unit == "day" else f"{unit} from", periods)


def _groups_table(title: str, what: str, groups: Sequence[Group]) -> Table:
    def row(group: Group) -> list[str]:
        share = ["–", ""]
        if group.scored:
            share = [f"{group.share.value:.1%}", f"{group.share.low:.1%} to {group.share.high:.1%}"]
        return [group.name, *(f"{n:,}" for n in (group.read, group.read - group.scored, group.flagged)), *share]

    header = [what, "posts", "no verdict", "flagged", "share flagged", "95% interval"]
    return Table(title, header, list(map(row, groups)), [_INTERVALS])


def _marked(post: Post, passage: str | None, scorer: Scorer) -> list[Marked]:
    """Its text and its picture's words, with the passage that decided, or else the sentence that counts most."""
    texts = [unescape_html(post.text), post.ocr]
    spans = [(0, 0), (0, 0)]
    if passage:
        sizes, places = zip(*(_place_of(passage, text) for text in texts), strict=True)
        best = sizes.index(max(sizes))
        spans[best] = places[best]
    elif 1 < len(sentences := [found.span() for found in _SENTENCE.finditer(texts[0])]) <= _MOST_SENTENCES:

        def without(span: tuple[int, int]) -> float:
            with suppress(InputError):
                left = scorer.predict(replace(post, text=texts[0][: span[0]] + texts[0][span[1] :]))["probability"]
                return 1.0 if left is None else left
            return 1.0

        spans[0] = min(sentences, key=without)
    return [_cut(text, *span) for text, span in zip(texts, spans, strict=True)]


def _place_of(passage: str, text: str) -> tuple[int, tuple[int, int]]:
    """How many words match, and where. A passage has been cleaned of links and markup, so not all will."""
    words, wanted = list(re.finditer(r"\S+", text)), passage.split()
    run = SequenceMatcher(None, [word[0] for word in words], wanted, autojunk=False).find_longest_match()
    if not run.size:
        return 0, (0, 0)
    around = words[max(0, run.a - run.b) : run.a - run.b + len(wanted)]
    return run.size, (around[0].start(), around[-1].end())


def _cut(text: str, start: int, end: int) -> Marked:
    before = text[:start] if start <= _MOST_AROUND else f"…{text[start - _MOST_AROUND : start]}"
    return before, shortened(text[start:end], 2 * _MOST_AROUND), shortened(text[end:], _MOST_AROUND * (1 if end else 2))


def _name(value: str) -> str:
    return printable(shortened(value, _LONGEST_NAME)) or "(empty)"


def _posts(count: int) -> str:
    return f"{count:,} post{'s' * (count != 1)}"


def _were(count: int) -> str:
    return "1 was" if count == 1 else f"{count:,} were" if count else "none was"
