"""The report's opening: what a reader came to learn, in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sarcasm_pipeline.core.protocols import protocol_title
from sarcasm_pipeline.core.wording import in_a_line
from sarcasm_pipeline.report.conditions import inputs_of, warnings_of
from sarcasm_pipeline.report.ranking import Lead
from sarcasm_pipeline.report.selection import Outdated
from sarcasm_pipeline.report.tables import ONE_SEED, best_of, sweep_choice, sweep_title
from sarcasm_pipeline.runs.audits import Audit
from sarcasm_pipeline.runs.results import Result, Study

_MOST_SWEEPS = 3


@dataclass(frozen=True)
class Sentence:
    text: str
    warning: bool = False
    answer: str = ""  # Stands before `text`, in bold


def outdated_summary(outdated: Sequence[Outdated]) -> Iterator[Sentence]:
    """Only of what has not been measured again since."""
    if names := list(dict.fromkeys(one.name for one in outdated if not one.replaced)):
        yield Sentence(
            f"Out of date, and left out: {in_a_line(names, 5)}. The posts, labels or models have changed since. "
            "Run those commands again for current figures.",
            warning=True,
        )


def results_summary(groups: Sequence[Sequence[Result]], leads: Sequence[Lead | None]) -> Iterator[Sentence]:
    for group, lead in zip(groups, leads, strict=True):
        first, *tied = best = best_of(group)
        where, posts = (
            protocol_title(first.protocol),
            f"{'a sample of ' * first.sample}{first.posts:,} {first.split} posts",
        )
        score = f"{100 * first.mean('macro_f1'):.2f}"
        if tied:
            text = f"{in_a_line([one.label for one in best])} tie at a macro F1 of {score}, on {posts}."
            yield Sentence(text, answer=f"On {where}, no head is the best.")
            continue
        if interval := first.interval("macro_f1"):
            score += f" (95% interval: {100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
        claim = f"is the best of {len(group)} heads" if group[1:] else "is the only head scored"
        text = f"Its macro F1 is {score}, on {posts}. {lead.in_words('It') if lead else ''}"
        yield Sentence(text.strip(), answer=f"On {where}, {first.label} {claim}.")
    leaders = [best_of(group)[0] for group in groups]
    yield from map(Sentence, dict.fromkeys(f"The inputs of {one.label}: {inputs_of([one])}." for one in leaders))
    for result in leaders:
        if count := result.seen_in_training:
            leak = f"{result.label} was trained or validated on {count:,} of the posts, which flatters its score."
            yield Sentence(f"{result.protocol}: {leak}", warning=True)
    yield from (Sentence(f"{names}: {warning}", warning=True) for warning, names in warnings_of(leaders).items())


def ablations_summary(studies: Sequence[Study]) -> Iterator[Sentence]:
    for study in studies:
        whole, *rows = study.results
        clear = {row.label: change.mean for row in rows if (change := row.differences["macro_f1"]).holds}
        ways = {
            way: [row for row, by in clear.items() if by * sign > 0] for way, sign in (("lower", -1), ("higher", 1))
        }
        found = "; ".join(f"these score {way}: {in_a_line(names)}" for way, names in ways.items() if names)
        caveat = f" {ONE_SEED}" * (bool(clear) and len(whole.runs) == 1)
        which = f"Of {len(rows)} ablations of {whole.label} under {whole.protocol}"
        yield Sentence(f"{which}, {found or 'none makes a difference that holds'}.{caveat}")


def sweeps_summary(studies: Sequence[Study]) -> Iterator[Sentence]:
    if len(studies) > _MOST_SWEEPS:
        yield Sentence(f"There are {len(studies)} sweeps. Each one's table says what it chose, and how surely.")
    else:
        yield from (Sentence(f"{sweep_title(study)}. {sweep_choice(study)}") for study in studies)


def audits_summary(audits: Sequence[Audit]) -> Iterator[Sentence]:
    if not audits:
        yield Sentence("No audit is at hand. `sarc audit` looks for leaks and shortcuts that could flatter a score.")
    for audit in audits:
        checks = list(dict.fromkeys(finding.check for finding in audit.findings))
        unchecked = "" if audit.basis else " It is from an earlier release, and may be out of date."
        found = f"It flagged: {in_a_line(checks)}. The section Audits says what to do." if checks else ""
        yield Sentence((found + unchecked).strip(), bool(checks), audit.verdict)
