"""The manual's examples run, on small stand-ins for the files that they name."""

import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from synthetic import labelled_vectors

import attrveil
from attrveil.auditing.decision import Code

pytestmark = pytest.mark.usefixtures("quick_hiders_module")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
manual = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "manual.py")))
# Every command that is run must exit with 0. These, found by one of their words, get a no.
EXIT_STATUS = {
    ("audit-a-release.md", "audit"): 3,  # the other columns reveal sex
    ("bring-a-pool.md", "poor-pool.csv"): 3,  # the guide's example of a no
    ("deployment.md", "audit"): 3,  # the rows are those that the model was fitted on
    ("inconclusive.md", "--levels"): 3,  # the guide's example of a no
    ("reproduce-the-paper.md", "fit"): 3,  # the paper's method leaks
    ("share-a-table.md", "--identified"): 3,  # the guide's example of a no
    ("strip-embeddings.md", "fit"): 3,  # 100 people cannot show the budget
    ("strip-embeddings.md", "transform"): 3,  # so that model gives no rows
}
JANUARY, FEBRUARY = list(range(1400)), list(range(50, 1500))  # the monthly guide's customers


@pytest.fixture(scope="module")
def people():
    return attrveil.adult().sample(1500, random_state=0, ignore_index=True)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory, people):
    folder = tmp_path_factory.mktemp("manual")
    rows = people.drop(columns="split").assign(name="x", customer_id=range(len(people)))
    for name in ("people.csv", "new.csv", "recent.csv"):
        rows.to_csv(folder / name, index=False)
    np.save(folder / "z.npy", rows[["age"]])
    rows[["age", "education"]].to_csv(folder / "released.csv", index=False)
    x, labels = labelled_vectors(600)
    labels = labels.set_axis(["Smiling", "Male"], axis=1).assign(
        Heavy_Makeup=x[:, 5] > 0, person=np.arange(600) // 2, split=["train"] * 400 + ["test"] * 200
    )
    labels.to_csv(folder / "labels.csv", index=False)
    np.save(folder / "embeddings.npy", x)
    notes = rows[:300].assign(note=rows.occupation + " " + rows.age.astype(str))
    for name in ("notes.csv", "new-notes.csv"):
        notes.assign(topic=notes.income, parenthood=notes.sex).to_csv(folder / name, index=False)
    return folder


@pytest.fixture(scope="module")
def model(people):
    return attrveil.fit(people, keep="income", hide="sex", split="split").model


@pytest.fixture
def sandbox(stand_ins, people, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "work"))
    monkeypatch.setattr(attrveil, "adult", people.copy)


@pytest.mark.parametrize("page", list(filter(manual.examples, PAGES)), ids=lambda page: page.name)
def test_a_page_runs_from_top_to_bottom(page, sandbox, request):
    code = "".join(code for _, code, _ in manual.examples(page))
    if re.search(r"(?<![\w-])model\b", code) and not re.search(r'out[ =]"?model\b', code):
        request.getfixturevalue("model").save("model")
    x, labels = labelled_vectors(300)
    names = {"X": x, "X_new": x, "y": labels.y, "p": labels.p, "person": np.arange(300)}
    for language, code, runs in manual.examples(page):
        for _, name, *arguments in manual.commands(code):
            assert {word for word in arguments if word.startswith("--")} <= manual.flags_of(name)
        for words, status, text in manual.run(page, language, code, runs, names).statuses:
            assert status == max(EXIT_STATUS.get((page.name, word), 0) for word in words), text
    if page.name == "deployment.md":
        np.testing.assert_array_equal(names["release"], attrveil.load("model").transform("new.csv"))
    if page.name == "tutorial.md":
        check_tutorial(**names["comparison"])
    if page.name == "send-a-database.md":
        check_database_scores(names["scored"], names["spent"])
    if page.name == "send-every-month.md":
        check_fresh_months(names["history"])
        check_ledger_months(names["current"])


def check_tutorial(**judged):
    """As the page says, the scores still rank, and no longer differ between women and men."""
    gaps = {
        name: found["mean score, men"] - found["mean score, women"]
        for name, found in judged.items()
    }
    assert judged["release"]["AUC for income"] > 0.75
    assert abs(gaps["release"]) < gaps["raw table"] / 2


def check_database_scores(scored, spent):
    """Exactly the customers with a blank label are scored, and by what they really spend."""
    assert scored.leaves.isna().all() and len(scored) == len(spent) / 3
    assert np.corrcoef(scored.score, spent[scored.id])[0, 1] < -0.7


def check_fresh_months(history):
    """Each month scores its own customers, on rows with their new values and late outcomes."""
    assert history.groupby("month").customer_id.agg(list).tolist() == [JANUARY, FEBRUARY]
    assert history.ticket.is_unique
    for month, scores in history.groupby("month"):
        real = pd.read_csv(f"customers-{month}.csv")
        sent = pd.read_csv(f"shared-{month}.csv").set_index("ticket").loc[scores.ticket]
        assert sent.income.isna().tolist() == real.income.isna().tolist()
        assert np.corrcoef(sent.age, real.age)[0, 1] > 0.5
        assert abs(sent.age.mean() - real.age.mean()) < 0.7


def check_ledger_months(current):
    """Earlier customers keep their tickets and rows, even those who have left."""
    assert current.customer_id.tolist() == FEBRUARY
    stayed = current.merge(pd.read_csv("batch-keys-01.csv"), on=["customer_id", "ticket"])
    assert set(stayed.customer_id) == {*JANUARY} & {*FEBRUARY}
    first, second = ({*Path(f"batch-{n}.csv").read_text().splitlines()} for n in ("01", "02"))
    assert first < second


def test_a_refreshed_page_holds_what_its_examples_print(tmp_path):
    example = '```python\nprint("one\\n\\ntwo")\n```\n\n'
    slots = "<!-- output -->\n```text\n{}```\n\n<!-- output, paragraphs 2 -->\n```text\n{}```\n"
    unmarked = "\n```text\nThis stays.\n```\n"
    page = tmp_path / "page.md"
    page.write_text(example + slots.format("old\n", "") + unmarked)
    assert manual.refreshed(page) == example + slots.format("one\n\ntwo\n", "two\n") + unmarked


def test_the_reference_has_one_line_for_each_reason_of_a_no():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    section = reference.split("### Reason codes")[1].split("\n## ")[0]
    listed = re.findall(r"^\|`(\w+)`", section, re.MULTILINE)
    assert sorted(listed) == sorted({*Code} - {Code.CERTIFIED, Code.MET})


def test_the_reference_has_every_command_flag_and_public_name_and_no_other_flag():
    prose = manual.BLOCK.sub("", (ROOT / "docs" / "reference.md").read_text("utf-8"))
    quoted = " ".join(re.findall("`([^`]+)`", prose))
    words = set(re.findall(r"[\w-]+", quoted))
    flags = {flag for name in manual.COMMANDS for flag in manual.flags_of(name) if flag[:2] == "--"}
    assert not {*manual.COMMANDS, *attrveil.__all__} - words
    assert {word for word in words if word.startswith("--")} == flags | {"--help", "--version"}


@pytest.mark.parametrize("name", ["embeddings", "images", "table", "text", "windows"])
def test_example_scripts(name, sandbox):
    result = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["result"]
    assert result.overall.advantage.value < result.overall.hidden[0].baseline_advantage.value / 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_row_of_a_table_is_broken_over_lines(page):
    assert not re.findall(r"(?m)^\|.*[^|\n]$", manual.BLOCK.sub("", page.read_text("utf-8")))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
