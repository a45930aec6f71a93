"""The feed report, from predictions that the tests state."""

import html
import json
import re
import tracemalloc
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest

from sarcasm_pipeline import InputError
from sarcasm_pipeline.core.duplicates import PostIndex
from sarcasm_pipeline.core.posts import NO_LABEL, Post
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.rows import Row
from sarcasm_pipeline.data.tables import open_table
from sarcasm_pipeline.report import plots
from sarcasm_pipeline.report.feed import Scorer, _by_validation, feed_report
from sarcasm_pipeline.report.tally import Group, Tally, days_of
from sarcasm_pipeline.runs.folder import Run
from sarcasm_pipeline.store.answers import Answer, AnswerLog
from tests.support import noise, refusal, sarc, write_csv

HOSTILE = '<script>document.title = "ran"</script><img src=x onerror=alert(1)> & <b>bold</b> `$x$`'


def predict(post, **more):
    """It flags the word "great"."""
    probability = 0.8 if "great" in post.text.lower() else 0.1
    return {"probability": probability, "label": int(probability > 0.5), "notes": [], "error": None} | more


@pytest.fixture
def report(demo_run, monkeypatch):
    """Rows → the page. Its charts are drawn only on demand, and `drawn` has what each would show."""

    def report(rows, *by, changes=None, charts=False, threshold=0.5, order=None):
        for name in () if charts else ("shares_by_group", "shares_over_time"):
            monkeypatch.setattr(plots, name, lambda *of, name=name: report.drawn.update({name: of}) or "")
        file = open_table(write_csv(Path("feed.csv"), rows), ReadingOptions())
        with closing(Tally(file, by, ReadingOptions(), Path("feed.h5"))) as tally:
            for number, row in enumerate(file.rows):
                tally.add(row, predict(Post(text=row.cells["text"]), **(changes or {}).get(number, {})))
            return feed_report(tally, Scorer([Run(demo_run)], threshold, predict), order)[0]

    report.drawn = {}
    return report


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page.partition("<main>")[2])).split())


def feed(flagged, others, **cells):
    texts = [f"great {n} {cells}" for n in range(flagged)] + [f"fine {n} {cells}" for n in range(others)]
    return [{"text": text, **cells} for text in texts]


def test_it_opens_with_the_counts_and_the_errors_to_expect(report, demo_run):
    none = {"probability": None, "label": None}
    changes = {98: none | {"notes": ["not in English"]}, 99: none | {"error": "row 101: no text"}}
    text, seen = words(report(feed(49, 51), changes=changes)), Run(demo_run).seen()
    reached = seen.valid_labels[seen.valid_probabilities >= 0.5]
    wrong = int((reached == 0).sum())
    assert text.startswith(
        "Summary Of 100 posts read, 49 were flagged as sarcastic (50.0% of those with a verdict), and 2 were left "
        "without a verdict. Expect about "
    )
    assert f"it flags {len(reached)} of them, {wrong} wrongly" in text
    assert "1 not in English, 1 could not be scored. The first error is at row 101" in text


@pytest.mark.parametrize(("sarcastic", "false_alarms"), [(4000, 600), (1000, 900), (100, 990)])
def test_the_errors_to_expect_follow_how_rare_sarcasm_is(sarcastic, false_alarms):
    """The model finds 60% of the sarcastic posts, and flags 10% of the others. 40% of its validation posts are."""
    labels, flagged = np.repeat([0, 0, 1, 1], [2700, 300, 800, 1200]), np.repeat([0, 1, 0, 1], [2700, 300, 800, 1200])
    whole = Group("", 10_000, 10_000, int(0.6 * sarcastic) + false_alarms, 10_000)
    about, _, low, high = map(int, re.findall(r"\d+", _by_validation(labels, flagged == 1, whole)[0].replace(",", "")))
    assert about == pytest.approx(false_alarms, rel=0.03) and 0.75 * about < low < about < high < 1.25 * about


def test_no_errors_are_foretold_where_fewer_posts_are_flagged_than_false_alarms_would_be():
    labels, flagged = np.repeat([0, 0, 1, 1], [2700, 300, 800, 1200]), np.repeat([0, 1, 0, 1], [2700, 300, 800, 1200])
    answer, reason = _by_validation(labels, flagged == 1, Group("", 10_000, 10_000, 500, 10_000))
    assert "not known" in answer and "(10.0%)" in reason


@pytest.mark.parametrize(("posts", "flags", "wrong"), [(4, 1, 1), (8, 2, 1), (200, 42, 40)])
def test_errors_are_foretold_where_more_posts_are_flagged_than_false_alarms_would_be(posts, flags, wrong):
    """The model flags 20% of the sincere posts, and 57% of its flags are wrong."""
    labels, flagged = np.repeat([0, 0, 1, 1], [1600, 400, 100, 300]), np.repeat([0, 1, 0, 1], [1600, 400, 100, 300])
    answer, reason = _by_validation(labels, flagged == 1, Group("", posts, posts, flags, posts))
    assert answer.startswith(f"Expect about {wrong} of") and "it flags 700 of them, 400 wrongly" in reason


def test_without_enough_validation_posts_the_probabilities_say_how_many_are_wrong(report):
    text = words(report(feed(50, 1), threshold=1.1))
    assert "Expect about 10 of the flagged to be wrong. That rests on the model's own probabilities" in text


def test_each_group_has_its_share_its_interval_and_its_examples(report):
    page = report([*feed(2, 18, Brand="Delta"), *feed(5, 5, Brand=" United"), *feed(0, 3, Brand="")], "brand")
    rows = "United 10 0 5 50.0% 23.7% to 76.3% Delta 20 0 2 10.0% 2.8% to 30.1% (empty) 3 0 0 0.0% 0.0% to 56.2%"
    assert rows in words(page) and [name for name, _ in report.drawn["shares_by_group"][0]][:2] == ["United", "Delta"]
    delta = page.partition("Delta: the clearest")[2].partition("</details>")[0]
    assert delta.count("<article") == 2 and "United" not in delta


def test_rare_values_are_pooled_and_not_dropped(report):
    rows = [row for number in range(25) for row in feed(1, int(number < 20), who=f"user{number}")]
    assert "the 5 rarer values 5 0 5 100.0%" in words(report(rows, "who"))


def test_an_unknown_column_is_refused_with_the_likely_one(report):
    with pytest.raises(InputError, match="Did you mean 'Brand'"):
        report(feed(1, 1, Brand="a"), "Brnd")


def test_reposts_are_shown_once_with_their_count_and_narrow_no_interval(report):
    noise(1).save("a.png"), noise(1).save("copy.png"), noise(2).save("other.png")
    rows = [
        {"text": f"RT @user{n}: great day https://t.co/{n}", "image": ("a.png", "copy.png")[n % 2]} for n in range(98)
    ]
    rows += [{"text": "great day", "image": "other.png"}, {"text": "fine", "image": ""}]
    page = report([row | {"brand": "a"} for row in rows], "brand").partition(">Clearest examples</h2>")[2]
    assert page.count("<article") == page.count("data:image/jpeg") == 2 and page.count("Posted 98 times.") == 1
    ((_, share),) = report.drawn["shares_by_group"][0]
    assert share.value == 0.99 and share.low < 0.3


def test_two_memes_of_one_template_are_not_reposts(report):
    (meme := noise(1)).save("a.png"), meme.putpixel((0, 0), (0, 0, 0)), meme.save("b.png")
    flagged = {row: {"label": 1, "probability": 0.9} for row in range(3)}
    page = report([{"text": "", "image": name} for name in ("a.png", "a.png", "b.png")], changes=flagged)
    assert page.count("<article") == 2 and "Posted 2 times." in page


def test_the_telling_sentence_is_marked(report):
    long = "The bus left early. &amp; @sam I had a great time <b>waiting</b> there. " + "Then I walked home. " * 60
    rows = [{"text": "Lost my bag. Great job, folks! See you."}, {"text": long}, {"text": "great in one sentence"}]
    page = report(rows, changes={1: {"passage": "@user I had a great time waiting there."}})
    assert sorted(html.unescape(re.sub("</?bdi>", "", one)) for one in re.findall("<mark>(.*?)</mark>", page)) == [
        "@sam I had a great time <b>waiting</b> there.",
        "Great job, folks!",
    ]


def test_users_text_stays_text_in_a_page_that_needs_no_other_file(report):
    rows = [{"text": f"great {HOSTILE}", HOSTILE: f"{HOSTILE} 猫", "date": f"2025-03-0{day}"} for day in (1, 2)]
    page = report(rows, HOSTILE, charts=True)
    assert "<script" not in page and "<b>bold" not in page and "<img src=x" not in page
    assert f"great {HOSTILE}" in words(page) and page.count("data:image/png") == 2
    assert all(target.startswith(("data:image/", "#")) for target in re.findall(r'(?:src|href)="([^"]*)"', page))


@pytest.mark.parametrize(
    "cell",
    [
        *("2020-03-02", "2020-03-02T23:30:00.000Z", "2020-03-02 10:00:00.0", "2020-03-02 23:35:52 -0800", "2020/03/02"),
        *("Mon Mar 02 10:00:00 +0000 2020", "02-Mar-2020 10:00AM", "March 2, 2020", "20200302", datetime(2020, 3, 2)),
        *(1583143200, "1583143200.0", 1583143200000, 43892.5),
    ],
)
def test_a_date_is_read_as_exports_write_it(cell):
    assert days_of(cell) == (date(2020, 3, 2), date(2020, 3, 2))


@pytest.mark.parametrize("cell", [None, "", "soon", "10:30", "March 2", "2020", 17, "31/31/2020", "9" * 400])
def test_no_date_is_made_up(cell):
    assert days_of(cell) == (None, None)


def test_weeks_start_on_monday_and_each_group_has_its_own_chart(report):
    rows = [row for day in range(1, 29) for row in feed(day > 9, 1, date=f"{day}/3/2025", brand="ab"[day > 20])]
    text = words(report([*rows, {"text": "fine", "date": "soon", "brand": "a"}], "brand"))
    assert re.search("2025-02-24 2 0 0 .* 2025-03-03 7 0 0 .* 2025-03-10 14 0 7 50.0%", text)
    assert "1 of 48 posts have no date in 'date'" in text
    unit, series = report.drawn["shares_over_time"]
    assert unit == "week" and [(title, len(of)) for title, of in series] == [
        ("All posts", 5),
        ("brand: a", 4),
        ("brand: b", 2),
    ]


def test_ambiguous_dates_get_a_message_and_no_guess(report):
    rows = [*feed(1, 1, date="3/4/2025"), *feed(1, 1, date="3/5/2025")]
    assert "'3/4/2025' in 'date' could have the day first, or the month" in words(report(rows)) and not report.drawn
    assert "2025-03-04 2 0 1" in words(report(rows, order="month-first"))
    assert "2025-03-04 2 0 1" in words(report([*rows, *feed(0, 1, date="3/13/2025")]))
    mixed = [*feed(1, 1, date="13/3/2025"), *feed(1, 1, date="3/13/2025")]
    assert "some dates in 'date' have the day first, and others the month" in words(report(mixed))


def test_the_true_share_counts_what_is_known(report):
    rows = [*feed(0, 39, sarcastic=1), *feed(0, 260, sarcastic=0), *feed(0, 1, sarcastic="")]
    assert "true share of sarcastic posts is 13.0% (95% interval: 13.0% to 13.3%)" in words(report(rows))
    assert "not the true share" in words(report([*rows[:60], *feed(0, 240, sarcastic="")]))
    assert "labels are not counted" in words(report(feed(1, 1, sarcastic="positive")))
    assert "not the true share" in words(report([*feed(0, 30, label=1), *feed(0, 30, label=0)]))  # Or sentiments


def test_without_a_sarcastic_label_the_true_share_is_no_lower_bound(report):
    rows = [*feed(0, 50, sarcastic=0, drawn="random"), *feed(0, 950, sarcastic="", drawn="")]
    assert "true share of sarcastic posts is 0.0% (95% interval: 0.0% to 4.6%)." in words(report(rows))


def test_the_answers_of_sarc_label_count_and_only_the_random_ones_estimate(report):
    rows = feed(100, 300)
    index = PostIndex(posts := [Post(text=row["text"]) for row in rows])
    given = [(post, 1, "chosen") for post in posts[:30]] + [
        (post, int(n < 10), "random") for n, post in enumerate(posts[95:135])
    ]
    AnswerLog(Path("feed.h5")).add(
        [Answer(index.digests(p), "", label, "test", how, NO_LABEL) for p, label, how in given]
    )
    text = words(report(rows))
    assert "true share of sarcastic posts is 25.0%" in text and "70 of the 400 different posts are labelled" in text
    assert "Of the flagged, 35 have a label, by which 0 are wrong." in text and "of the other 65 " in text


def test_flagged_posts_that_have_a_label_are_counted_and_not_estimated(report):
    rows = [*feed(7, 3, sarcastic=1)]
    rows[0]["sarcastic"] = 0
    text = words(report([*rows, {**rows[0], "text": f"RT @x: {rows[0]['text']}", "sarcastic": ""}]))
    assert "Of the flagged, 8 have a label, by which 2 are wrong." in text and "Expect about" not in text


def test_rows_are_not_kept_in_memory():
    file = open_table(write_csv(Path("feed.csv"), feed(1, 0, who="a")), ReadingOptions())
    with closing(Tally(replace(file, rows=iter(())), ["who"], ReadingOptions(), None)) as tally:
        tracemalloc.start()
        for number in range(1500):
            tally.add(
                Row("", {"text": f"great {number} {'x' * 500}", "who": f"user{number}"}), predict(Post(text="great"))
            )
            if number == 100:
                before = tracemalloc.get_traced_memory()[0]
        grown = tracemalloc.get_traced_memory()[0] - before
        tracemalloc.stop()
        assert grown < 60_000 and tally.groups("who", 20)[1] == 1480


def test_predict_writes_the_report_beside_its_predictions(demo_run, demo_posts):
    rows = [{"text": p.text, "image": p.pictures[0].path, "Brand": "ab"[n % 2]} for n, p in enumerate(demo_posts[::7])]
    write_csv(Path("feed.csv"), [*rows, {"text": "", "image": "absent.jpg", "Brand": "a"}])
    command = ("predict", "--run", demo_run, "--engine", "torch", "--data", "feed.csv", "--report", "out/feed.html")
    shown = sarc(*command, "--by", "Brand", "--out", "scored.jsonl").stdout
    scored = [json.loads(line) for line in Path("scored.jsonl").read_text().splitlines()]
    flagged, page = [one for one in scored if one["label"]], Path("out/feed.html").read_text()
    assert f"Of {len(scored)} posts read, {len(flagged)} were flagged" in shown and "1 was left without" in shown
    first = page.partition("a: the clearest")[2].partition("</article>")[0]
    assert max((one for one in flagged if one["Brand"] == "a"), key=itemgetter("probability"))["text"] in words(
        f"<main>{first}"
    )
    assert "data:image/jpeg" in first
    assert "no column 'Date'" in refusal(*command, "--by", "Date")
    assert "must end in .html" in refusal(*command[:-1], "feed.csv")
    assert "go with --report" in refusal(*command[:-2], "--by", "Brand")
