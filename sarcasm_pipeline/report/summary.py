"""The report's opening: what a reader came to learn, in sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sarcasm_pipeline.core.benchmarks import protocol_title
from sarcasm_pipeline.core.wording import in_a_line, in_points
from sarcasm_pipeline.report.conditions import inputs_of, leaks, left_out, posts_of, unequal_inputs, warnings_of
from sarcasm_pipeline.report.published import published_accuracy, why_they_differ
from sarcasm_pipeline.report.selection import Outdated
from sarcasm_pipeline.report.sweeps import sweep_choice, sweep_title
from sarcasm_pipeline.report.tables import ONE_SEED, lead_in_words
from sarcasm_pipeline.runs.audits import Audit
from sarcasm_pipeline.runs.comparison import Lead, best_of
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
        where, posts = protocol_title(first.protocol), "a sample of " * first.sample + posts_of(first)
        score = f"{100 * first.mean('macro_f1'):.2f}"
        if tied:
            text = f"{in_a_line([one.label for one in best])} tie at a macro F1 of {score}, on {posts}."
            yield Sentence(text, answer=f"On {where}, no head is the best.")
            continue
        if interval := first.interval("macro_f1"):
            score += f" (95% interval: {100 * interval[0]:.1f} to {100 * interval[1]:.1f})"
        text = f"Its macro F1 is {score}, on {posts}. {lead_in_words(lead, 'It') if lead else ''}"
        yield Sentence(text.strip(), answer=f"On {where}, {first.label} {_claim(len(group), lead)}.")
    leaders = [best_of(group)[0] for group in groups]
    yield from map(Sentence, dict.fromkeys(f"The inputs of {one.label}: {inputs_of([one])}." for one in leaders))
    results = [result for group in groups for result in group]
    yield from map(Sentence, left_out(results))
    yield from (Sentence(note, warning=True) for note in (*unequal_inputs(results), *leaks(results)))
    yield from (Sentence(f"{names}: {warning}", warning=True) for warning, names in warnings_of(leaders).items())


def _claim(heads: int, lead: Lead | None) -> str:
    if heads == 1:
        return "is the only head scored"
    if lead and lead.difference.holds:
        return f"is the best of {heads} heads" + ", for this seed" * (lead.difference.seeds < 2)
    doubt = "no clear lead" if lead else "its lead cannot be checked without the predictions"
    return f"has the highest score of {heads} heads, but {doubt}"


def scorings_summary(studies: Sequence[Study]) -> Iterator[Sentence]:
    def named(result: Result) -> str:
        target = " at a precision target" * bool(result.threshold_support)
        return f"{result.label}{target} on {posts_of(result)} of {result.protocol}"

    if names := list(dict.fromkeys(named(result) for study in studies for result in study.results)):
        yield Sentence(f"The section Other scores has what is ranked with no other result: {in_a_line(names, 5)}.")


def published_summary(groups: Sequence[Sequence[Result]]) -> Iterator[Sentence]:
    """How the papers' own heads fare. Each group is ranked."""
    gaps: dict[str, list[str]] = {}
    places: dict[str, list[str]] = {}
    compared = []
    for group in groups:
        for place, result in enumerate(group, 1):
            if (published := published_accuracy(result)) is not None:
                gap = 100 * (result.mean("accuracy") - published)
                gaps.setdefault(result.label, []).append(f"{gap:+z.1f} on {result.protocol}")
                places.setdefault(result.label, []).append(f"{place} of {len(group)}")
                compared.append(result)
    for label in gaps:
        ranks = f" By macro F1, it ranks {', '.join(places[label])}."
        alone = set(places[label]) == {"1 of 1"}
        yield Sentence(
            f"Against its paper, {label}'s accuracy in points is {', '.join(gaps[label])}.{ranks * (not alone)}"
        )
    yield from (Sentence(note, warning=True) for note in why_they_differ(compared))


def ablations_summary(studies: Sequence[Study]) -> Iterator[Sentence]:
    unsure = False
    for study in studies:
        whole, *rows = study.results
        clear = {row.label: change.mean for row in rows if (change := row.differences["macro_f1"]).holds}
        which = f"Of {len(rows)} ablations of {whole.label} under {whole.protocol}"
        if not clear:
            yield Sentence(f"{which}, none makes a difference that holds.")
            continue
        unsure |= (one_seed := len(whole.runs) == 1)
        changes = in_a_line([f"{row} ({in_points(by)})" for row, by in clear.items()])
        yield Sentence(f"{which}, these change macro F1 {'for this seed' if one_seed else 'reliably'}: {changes}.")
    if unsure:
        yield Sentence(ONE_SEED)


def sweeps_summary(studies: Sequence[Study], leads: Sequence[Lead | None]) -> Iterator[Sentence]:
    if len(studies) <= _MOST_SWEEPS:
        for study, lead in zip(studies, leads, strict=True):
            unclear = " Its lead over the second does not hold." * bool(
                lead and not (lead.difference.holds or lead.tied)
            )
            yield Sentence(f"{sweep_title(study)}. {sweep_choice(study)}{unclear}")
    else:
        held = [lead.difference.seeds for lead in leads if lead and lead.difference.holds]
        checked = sum(lead is not None for lead in leads)
        text = f"There are {len(studies)} sweeps, and the section Sweeps opens with what each chose."
        if checked:
            text += f" The best setting's lead over the second holds in {len(held) or 'none'} of "
            text += "them" if checked == len(studies) else f"the {checked} that could be checked"
            text += f", in {held.count(1)} for one seed only." if 1 in held else "."
        yield Sentence(text)


def audits_summary(audits: Sequence[Audit]) -> Iterator[Sentence]:
    if not audits:
        yield Sentence("No audit is at hand. `sarc audit` looks for leaks and shortcuts that could flatter a score.")
    for audit in audits:
        checks = list(dict.fromkeys(finding.check for finding in audit.findings))
        unchecked = "" if audit.snapshot else " It does not say which posts it rests on, and may be out of date."
        found = f"It flagged: {in_a_line(checks)}. The section Audits says what to do." if checks else ""
        yield Sentence((found + unchecked).strip(), bool(checks), audit.verdict)
