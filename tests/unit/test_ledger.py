"""The ledger counts each request once, for the account that paid, whatever befalls the files."""

import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import time
from datetime import UTC, datetime

import genai_prices
import pytest

from controld.accounts.registry import Registry
from controld.ledger import database, prices, readers, update, worker
from controld.providers.counting import Request
from shim import Refusal
from tests.rig.anthropic import Anthropic, identifier
from tests.rig.transcripts import (
    claude_answer,
    claude_path,
    claude_prompt,
    codex_count,
    codex_line,
    codex_path,
    codex_record,
    line,
)

NOON = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()
TOKENS = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
RUN_ENDS = line({"type": "cost-state"})


class Home:
    def __init__(self, root):
        self.root, self.state = root, root / "state"
        self.state.mkdir()
        for name in "main", "work", "spare":
            Anthropic().sign_in(self.dir(name), name)
        (root / "config.toml").write_text(
            "".join(f'[accounts.claude.{n}]\ndir = "{self.dir(n)}"\n' for n in ("work", "spare"))
        )
        self.places = {"home": root, "config": root / "config.toml", "state": self.state}
        self.places = {key: str(path) for key, path in self.places.items()}
        self.places["data"] = str(root / "data")
        self.history = sqlite3.connect(self.state / "history.sqlite", isolation_level=None)
        for table in "tenures (session, account, at)", "moves (session, source, at)":
            self.history.execute(f"CREATE TABLE {table}")

    def dir(self, name):
        return self.root / (".claude" if name == "main" else f".claude-{name}")

    def write(self, account, *lines, session="s"):
        path = claude_path(self.dir(account), "/src", session)
        with path.open("a") as file:
            file.writelines(lines)
        return path

    def record(self, table, account, second):
        row = "claude:s", f"claude:{self.dir(account)}", NOON + second
        self.history.execute(f"INSERT INTO {table} VALUES (?, ?, ?)", row)

    def report(self, *by, **question):
        return worker.answer(Registry(self.places), worker.Question(list(by), **question))

    def outputs(self, field="account", **question):
        return {row[field]: row["output_tokens"] for row in self.report(field, **question)["rows"]}


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path.resolve())
    yield home
    home.history.close()


def answer(number, session="s", cwd="/src", **more):
    """Request n is made n seconds after noon and has n output tokens, so a sum names its parts."""
    return claude_answer(session, cwd, NOON + number, f"m{number}", [0, number, 0, 0], **more)


def owner(name):
    ids = {"accountUuid": identifier("account", name), "organizationUuid": identifier("org", name)}
    return line({"type": "session-owner"} | ids)


def test_repeated_lines_count_once_with_their_final_counts(home):
    early, final = (claude_answer("s", "/src", NOON, "m", [1, n, 3, 4]) for n in (2, 20))
    home.write("main", early, early, answer(9, model="<synthetic>"))
    assert home.outputs() == {"main": 2}
    home.write("main", final, early)
    (row,) = home.report("account")["rows"]
    assert [row["requests"], *(row[kind] for kind in TOKENS)] == [1, 1, 20, 3, 4]


def test_damaged_lines_cost_only_themselves(home):
    half_an_emoji = answer(2, text="cut \ud83d")
    long_line = claude_prompt("s", "/src", NOON, 'a "usage":{ ' * 300_000)
    wrong = [answer(64).replace('"output_tokens":64', f'"output_tokens":{n}') for n in (-1, 1e99)]
    path = home.write("main", answer(1), '{"usage":\n', long_line, half_an_emoji, *wrong)
    with path.open("ab") as file:
        file.write(b"\0\xff\n" + answer(4).encode().replace(b"\n", b"\r\n"))
    (path.parent / "loop").symlink_to(path.parent)
    os.mkfifo(path.parent / "pipe.jsonl")
    assert home.outputs() == {"main": 7}


def test_a_link_to_a_credential_is_not_opened(home):
    (home.dir("main") / ".credentials.json").write_text(answer(2))
    link = home.write("main", answer(1)).with_name("other.jsonl")
    link.symlink_to(home.dir("main") / ".credentials.json")
    assert home.outputs() == {"main": 1}


@pytest.mark.parametrize("seed", range(5))
def test_truncating_rewriting_and_deleting_lose_and_double_nothing(home, seed):
    rng, seen = random.Random(seed), set()
    path, numbers = home.write("main"), iter(range(100, 1000))
    for _ in range(30):
        data = path.read_bytes() if path.exists() else b""
        lines = data.splitlines(keepends=True)
        new = answer(next(numbers)).encode()
        changed = rng.choice(
            [
                data + new,
                data + new[: rng.randrange(len(new) + 1)],
                data[: rng.randrange(len(data) + 1)],
                b"".join([new, *lines[1:]]),  # Mostly of the same length, and with the same end.
                b"".join([new, *reversed(lines)]),
                None,
            ]
        )
        if changed is None:
            path.unlink(missing_ok=True)
        else:
            path.write_bytes(changed)
        for text in (changed or b"").splitlines():
            try:
                seen.add(json.loads(text)["message"]["usage"]["output_tokens"])
            except ValueError:
                continue
        assert home.report("account")["total"]["output_tokens"] == sum(seen)


def test_only_what_is_new_is_read(home, monkeypatch):
    path = home.write("main", *map(answer, range(1, 11)))
    home.write("work", answer(100, "other"), session="other")
    home.outputs()
    # A change before the bookmark would be seen only if that part were read again.
    path.write_text(path.read_text().replace('"m5"', '"x5"') + answer(20))
    opened, read = [], readers.transcripts.read
    monkeypatch.setattr(readers.transcripts, "read", lambda job: opened.append(job) or read(job))
    assert home.outputs() == {"main": 75, "work": 100}
    assert [job.path for job in opened] == [bytes(path)]


@pytest.mark.parametrize("statements", [5, 40, 120, 200, 280, 360])
def test_a_kill_at_any_point_of_an_update_loses_and_doubles_nothing(home, monkeypatch, statements):
    for number in range(1, 21):
        home.write("main", answer(number, str(number)), session=str(number))
    home.write("work", answer(32), answer(64))
    home.write("spare", answer(32))
    home.record("moves", "spare", 40)
    monkeypatch.setattr(readers, "WORTH_FORKING", 0)
    monkeypatch.setattr(readers, "BATCH", 3 * readers.FILE_COST)
    monkeypatch.setattr(update, "SESSIONS_AT_ONCE", 4)
    if not (child := os.fork()):
        try:
            with database.opened(str(home.state)) as db:
                left = iter(range(statements, -1, -1))
                db.set_trace_callback(lambda _: next(left) or os.kill(os.getpid(), signal.SIGKILL))
                update.update(db, Registry(home.places).refresh())
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert home.outputs() == {"main": 210, "work": 64, "spare": 32}


def test_a_session_that_moved_there_and_back_is_split_by_its_tenures(home):
    for account in "main", "work":
        home.write(account, owner("main"), answer(1), RUN_ENDS, answer(2), answer(16), answer(64))
    assert home.outputs() == {"main": 1, None: 82}
    for table, account, second in [
        ("moves", "main", 10),
        ("tenures", "work", 10),
        ("moves", "work", 30),
        ("tenures", "main", 30),
    ]:
        home.record(table, account, second)
    assert home.outputs() == {"main": 67, "work": 16}
    home.history.execute("DELETE FROM tenures")
    shutil.rmtree(home.dir("work"))
    (home.root / "config.toml").unlink()
    assert home.outputs() == {"main": 67, "work": 16}
    assert home.outputs(account="Work") == {"work": 16}


def test_turns_in_the_original_after_a_move_are_the_originals(home):
    home.write("main", answer(1), answer(16))
    home.write("work", answer(1), answer(32))
    home.record("moves", "main", 10)
    home.record("tenures", "work", 10)
    assert home.outputs() == {"main": 17, "work": 32}


def test_a_moved_session_whose_original_is_gone_is_still_split(home):
    home.write("work", answer(1), answer(32))
    home.record("moves", "main", 10)
    assert home.outputs() == {"main": 1, "work": 32}


def test_of_moves_that_an_older_release_recorded_only_the_last_stay_is_certain(home):
    for account in "main", "work":
        home.write(account, answer(1), answer(16))
    home.record("moves", "work", 10)
    home.record("moves", "main", 30)
    assert home.outputs() == {None: 1, "main": 16}


def test_a_copy_by_hand_is_not_guessed_at(home):
    home.write("main", owner("main"), answer(1), RUN_ENDS, answer(2))
    home.write("work", owner("main"), answer(1), RUN_ENDS, answer(2), answer(4))
    home.write("spare", owner("stranger"), answer(8, "t"), session="t")
    assert home.outputs() == {"main": 1, "work": 4, None: 10}


def test_a_copy_that_appears_after_the_original_was_read_changes_nothing(home):
    home.write("main", answer(1))
    assert home.outputs() == {"main": 1}
    home.write("work", answer(1))
    assert home.outputs() == {"main": 1}


def test_a_backup_of_a_dir_is_not_a_second_account(home):
    home.write("work", owner("work"), answer(1), RUN_ENDS, answer(2))
    shutil.copytree(home.dir("work"), home.dir("backup"))
    assert home.outputs() == {"work": 3}


def test_shared_history_is_attributed_only_where_something_says_who_ran_it(home):
    home.write("main", owner("main"), answer(1), RUN_ENDS, answer(2), answer(32), answer(64))
    home.write("main", owner("work"), answer(128, "t"), RUN_ENDS, answer(256, "t"), session="t")
    link = home.dir("work") / "projects"
    link.symlink_to(home.dir("main") / "projects")
    os.utime(link, (NOON + 10, NOON + 10), follow_symlinks=False)
    home.record("tenures", "work", 50)
    assert home.outputs() == {"main": 3, "work": 64 + 128, None: 32 + 256}


def test_a_fork_and_a_sub_agent_count_for_whoever_ran_them(home):
    key = line({"type": "api-request-route", "provider": "anthropic", "credential": "key"})
    path = home.write("main", owner("main"), answer(1), RUN_ENDS, key, answer(4))
    (agents := path.with_suffix("") / "subagents").mkdir(parents=True)
    (agents / "agent-1.jsonl").write_text(answer(2, isSidechain=True) + answer(8, isSidechain=True))
    inherited = answer(1, "fork", requestSessionId="s")
    home.write("work", owner("main"), inherited, answer(16, "fork"), session="fork")
    rows = home.report("session", "account")["rows"]
    assert {
        (row["session"], row["account"], row["payer"]): row["output_tokens"] for row in rows
    } == {
        ("s", "main", "account"): 3,
        ("s", None, "no_subscription"): 12,
        ("fork", "work", "account"): 16,
    }


def test_a_route_that_is_only_repeated_says_nothing_of_who_pays(home):
    login, key = (line({"type": "api-request-route", "credential": c}) for c in ("login", "key"))
    home.write("main", key, answer(1), key, RUN_ENDS, key, login, key, login, answer(2))
    home.write("main", key, login, RUN_ENDS, key, login, answer(4))
    home.record("tenures", "main", 0)
    assert home.outputs("account", account="main") == {"main": 2}
    rows = home.report("account")["rows"]
    expected = {"no_subscription": 1, "account": 2, "unknown": 4}
    assert {row["payer"]: row["output_tokens"] for row in rows} == expected


def test_a_removed_account_is_found_beside_its_namesakes(home):
    home.write("work", answer(1))
    home.write("spare", answer(2, "t"), session="t")
    home.outputs()
    shutil.rmtree(home.dir("work"))
    config = home.root / "config.toml"
    config.write_text(f'[accounts.codex.work]\ndir = "{home.root}/elsewhere"\n')
    assert home.outputs(account="work") == {"work": 1}
    config.write_text(f'[accounts.claude.work]\ndir = "{home.dir("spare")}"\n')
    assert home.outputs(account="work") == {"work": 2}
    assert home.outputs(account="work (removed)") == {"work (removed)": 1}


def test_a_fork_that_names_no_parent_still_counts_once(home):
    home.write("main", answer(1))
    home.write("main", answer(1, "fork"), answer(2, "fork"), session="fork")
    assert home.report("session")["total"]["output_tokens"] == 3


def test_input_means_the_same_for_both_providers(home):
    counts = [1, 20, 300, 4000]
    home.write("main", claude_answer("s", "/src", NOON, "m", counts))
    codex_path(home.root / ".codex", "t").write_text(
        codex_line(NOON, "session_meta", id="t", cwd="/src")
        + codex_record(NOON, "r", counts)
        + codex_count(NOON, counts, counts)
    )
    rows = home.report("project")["rows"]
    assert {row["provider"]: [row[kind] for kind in TOKENS] for row in rows} == {
        "claude": counts,
        "codex": counts,
    }


def test_an_older_codex_counts_once_despite_repeats_and_replays(home):
    def count(second, output, total):
        return codex_count(NOON + second, [0, output, 0, 0], [0, total, 0, 0])

    def start(second, **about):
        context = codex_line(NOON + second, "turn_context", model="gpt-5.5", cwd="/src")
        return codex_line(NOON + second, "session_meta", **about) + context

    parent = start(0, id="a") + count(5, 1, 1) + count(6, 1, 1) + count(9, 2, 3)
    replay = start(20, id="b", forked_from_id="a") + count(20, 1, 1) + count(20.5, 2, 3)
    codex_path(home.root / ".codex", "a").write_text(parent)
    codex_path(home.root / ".codex", "b").write_text(replay + count(30, 2, 3) + count(31, 4, 7))
    assert home.outputs("session") == {"a": 3, "b": 4}
    assert home.outputs("model") == {"gpt-5.5": 7}


@pytest.mark.needs("git")
def test_a_project_is_a_repository_with_its_worktrees_even_once_they_are_gone(home):
    shop, tree = home.root / "shop", home.root / "tree"
    (shop / "src").mkdir(parents=True)
    git = ["git", "-C", shop, "-c", "user.name=a", "-c", "user.email=a@example.test"]
    for words in ["init"], ["commit", "--allow-empty", "-m", "a"], ["worktree", "add", tree]:
        subprocess.run([*git, *words], check=True, capture_output=True, env={"PATH": os.defpath})
    (home.root / ".git").mkdir()
    home.write("main", answer(1, cwd=shop / "src"), answer(2, cwd="/proc"))
    home.write("main", answer(4, "t", tree), session="t")
    home.write("main", answer(8, "u", home.root / "notes"), session="u")
    assert home.outputs("project") == {str(shop): 7, str(home.root / "notes"): 8}
    shutil.rmtree(tree)
    home.write("main", answer(16, "t", tree), session="t")
    assert home.outputs("project")[str(shop)] == 23


def test_days_are_the_callers_and_a_period_starts_to_the_second(home):
    home.write("main", answer(1), answer(2), answer(1024), answer(30 * 86400))
    zone = os.environ.get("TZ")
    try:
        worker.take_zone("EAST-11:45")
        assert home.outputs("day") == {"2026-06-01": 3, "2026-06-02": 1024, "2026-07-01": 2592000}
        assert home.outputs("month", until=NOON + 86400) == {"2026-06": 1027}
        assert home.outputs("month", since=NOON + 2, until=NOON + 900) == {"2026-06": 2}
    finally:
        worker.take_zone(zone)


def test_a_minute_that_two_sessions_used_is_one_active_minute(home):
    home.write("main", answer(1), answer(61), answer(1000))
    home.write("main", answer(2, "t"), session="t")
    report = home.report("session")
    assert [row["active_minutes"] for row in report["rows"]] == [3, 1]
    assert report["total"]["active_minutes"] == 3


def test_an_unknown_model_has_no_cost_and_makes_the_total_incomplete(home):
    home.write("main", answer(1000), answer(2, model="claude-made-up"))
    report = home.report("model")
    assert [row["cost_usd"] for row in report["rows"]] == [0.025, None]
    assert (report["total"]["cost_usd"], report["total"]["cost_complete"]) == (0.025, False)
    text = home.report("model", columns=80)["text"]
    assert "≥$0.0" in text and "incomplete: no price is known for claude-made-up" in text


@pytest.mark.parametrize(
    ("provider", "vendor", "model", "variant"),
    [
        ("claude", "anthropic", "claude-opus-4-6", {}),
        ("claude", "anthropic", "claude-opus-5-6", {"speed": "fast"}),
        ("claude", "anthropic", "claude-sonnet-4-5-20250929", {"speed": "standard"}),
        ("codex", "openai", "gpt-5.5", {}),
        ("codex", "openai", "gpt-6-sol", {"service_tier": "priority"}),
    ],
)
def test_the_kept_rates_give_the_librarys_own_price(provider, vendor, model, variant):
    rng = random.Random(model)
    schedule = prices.look_up(provider, model, next(iter(variant.values()), None))
    for _ in range(100):
        at = NOON + rng.uniform(-200, 200) * 86400
        uncached, output, read, written = (rng.randrange(150_000) for _ in range(4))
        kept_an_hour, searches = rng.randrange(written + 1), rng.randrange(3)
        usage = genai_prices.Usage(
            input_tokens=uncached + read + written,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=kept_an_hour,
            web_searches=searches,
        )
        expected = genai_prices.calc_price(
            usage,
            model,
            provider_id=vendor,
            genai_request_timestamp=datetime.fromtimestamp(at, UTC),
            price_context=variant,
        )
        request = Request(0, at, uncached, output, read, written, kept_an_hour, searches)
        assert prices.cost(schedule, request) == pytest.approx(float(expected.total_price))


def test_the_ledger_is_private_and_holds_no_text(home):
    home.write("main", claude_prompt("s", "/src", time.time(), "medlar"), answer(1, text="quince"))
    assert home.outputs() == {"main": 1}
    stored = b"".join(path.read_bytes() for path in home.state.glob("ledger.*"))
    assert b"/src" in stored and b"medlar" not in stored and b"quince" not in stored
    assert (home.state / database.NAME).stat().st_mode & 0o777 == 0o600


def test_a_damaged_ledger_is_set_aside_and_a_newer_one_left_alone(home):
    home.write("main", answer(1))
    (path := home.state / database.NAME).write_text("not a database, but long enough" * 10)
    with pytest.raises(Refusal, match="set aside"):
        home.outputs()
    assert home.outputs() == {"main": 1} and list(home.state.glob("ledger.sqlite.damaged-*"))
    newer = sqlite3.connect(path)
    newer.execute("PRAGMA user_version = 99")
    newer.close()
    with pytest.raises(Refusal, match="newer turnout"):
        home.outputs()
