"""Discovery, names, identity and the config."""

import json
import unicodedata

import pytest

from tests.rig import setups
from tests.rig.terminal import eventually
from tests.rig.tmux import Tmux
from tests.rig.world import HEADLESS, VARIABLE


def listed(world, provider):
    return {
        row["name"]: row for row in world.json("list")["accounts"] if row["provider"] == provider
    }


def test_existing_dirs_are_found_and_named(bare):
    claude, codex = bare.mock.values()
    claude.sign_in(bare.home / ".claude-acme", "acme")
    codex.sign_in(bare.home / ".codex_backup", "old")
    (bare.home / ".claude-code-router").mkdir()
    (bare.home / ".claude-code-router/config.json").write_text("{}")
    (bare.home / ".codexbar").mkdir()
    claude.sign_in(bare.root / "other/.claude", "stranger")
    claude.sign_in(bare.home / ".claude-sandbox/.claude", "boxed")
    (bare.home / ".claude-theirs").symlink_to(bare.root / "other/.claude")
    assert "ctl add codex backup" in bare.ctl("enable", "--no-modify-path")
    assert list(listed(bare, "claude")) == ["main", "acme"] and list(listed(bare, "codex")) == [
        "main",
        "backup",
    ]
    acme = listed(bare, "claude")["acme"]
    assert (acme["email"], acme["organization"], acme["signed_in"]) == (
        "acme@example.test",
        "acme org",
        True,
    )
    bare.ctl("usage", "--refresh")
    assert (
        listed(bare, "codex")["backup"]["email"] is None
        and not codex.requests
        and not claude.requests
    )
    bare.ctl("add", "codex", "backup")
    backup = listed(bare, "codex")["backup"]
    assert (backup["email"], backup["plan"]) == ("old@example.test", "plus")


def test_enable_offers_to_adopt(bare):
    bare.sign_in("codex", "acme")
    terminal = bare.terminal("ctl", "enable")
    terminal.expect("Adopt it")
    terminal.press("y\r")
    assert terminal.wait() == 0 and listed(bare, "codex")["acme"]["email"] == "acme@example.test"


def test_a_dir_that_a_launch_used_is_listed_once_it_is_signed_in(fake):
    (folder := fake.home / "profiles/a").mkdir(parents=True)
    fake.report("claude", env={VARIABLE["claude"]: folder})
    assert len(listed(fake, "claude")) == 3
    fake.mock["claude"].sign_in(folder, "Big Client")
    assert listed(fake, "claude")["big-client-org"]["dir"] == str(folder)


def test_one_login_in_two_dirs_is_flagged_by_its_ids(world, provider):
    world.sign_in(provider, "spare", login="work")
    eventually(lambda: all(row["plan"] for row in listed(world, provider).values()))
    rows = listed(world, provider)
    assert [rows[name]["same_login_as"] for name in rows] == [[], ["spare"], ["work"]]
    assert rows["main"]["plan"] == {"claude": "max", "codex": "plus"}[provider]


def test_one_email_in_two_organisations_is_two_logins(fake):
    fake.sign_in("claude", "spare", login="work")
    state = fake.dir("claude", "spare") / ".claude.json"
    profile = json.loads(state.read_text())
    profile["oauthAccount"]["organizationUuid"] = "another"
    profile["half a character"] = "\ud83d"
    state.write_text(json.dumps(profile))
    spare = listed(fake, "claude")["spare"]
    assert (spare["email"], spare["same_login_as"]) == ("work@example.test", [])


def test_a_stray_login_is_refused_until_it_is_accepted(world, provider):
    world.ctl("pool", "team", "work", "spare")
    world.read_limits()
    world.sign_in(provider, "work", login="stray")
    world.ctl("usage", "--refresh")
    assert "another login (stray@example.test" in world.refusal(
        *HEADLESS[provider], "hi", env={"TURNOUT_ACCOUNT": "work"}
    )
    assert listed(world, provider)["work"]["pool"] is None
    assert world.answered_by(provider, env={"TURNOUT_ACCOUNT": "team"}) == "spare"
    assert "another login" in world.run("ctl", "doctor").stdout
    world.ctl("login", f"{provider}:work", "--accept")
    assert world.answered_by(provider, env={"TURNOUT_ACCOUNT": "work"}) == "stray"


def test_remove_says_what_uses_an_account_and_is_remembered(fake):
    for command in ["default", "work"], ["bind", "work"], ["pool", "team", "work", "spare"]:
        fake.ctl(*command)
    process = fake.start("claude", env={"DO": "sleep", "TURNOUT_ACCOUNT": "work"})
    launch = fake.launch()
    refusal = fake.ctl("remove", "work", status=1)
    assert all(
        part in refusal for part in ("the default", "the binding of", "pool team", launch["id"])
    )
    process.kill()
    process.wait()
    for command in (
        ["default", "--unset"],
        ["unbind"],
        ["pool", "team", "--delete"],
        ["remove", "work"],
    ):
        fake.ctl(*command)
    fake.ctl("daemon", "stop")
    assert (
        "work" not in listed(fake, "claude")
        and (fake.dir("claude", "work") / ".credentials.json").exists()
    )
    assert "cannot be removed" in fake.ctl("remove", "main", status=1)
    fake.ctl("add", "claude", "work", "--no-login")
    assert "work" in listed(fake, "claude") and "work" not in listed(fake, "codex")


def test_rename_changes_only_the_name_and_carries_every_reference(fake):
    for command in (
        ["default", "work", "--strict"],
        ["bind", "work"],
        ["pool", "team", "work", "spare"],
    ):
        fake.ctl(*command)
    fake.ctl("sync", "spare", "--share", "setup", "--from", "work")
    before = listed(fake, "codex")["work"]
    fake.config.write_text("# My own note.\n" + fake.config.read_text())
    fake.ctl("rename", "work", new := 'Kunde "Ö" $HOME')
    assert listed(fake, "codex")[new] == before | {"name": new}
    assert fake.given("codex") == "work" and fake.json("which", "codex")["account"] == new
    assert (
        fake.config.read_text().startswith("# My own note.")
        and '"work"' not in fake.config.read_text()
    )
    assert "is taken" in fake.ctl("rename", "spare", new.upper(), status=1)
    assert "cannot be a name" in fake.ctl("rename", "spare", "a\x1b[2Jb", status=1)


def test_a_config_as_people_save_it_works_and_stays_as_saved(fake):
    (cafe := fake.home / "café").mkdir()
    text = '[Accounts.Claude."Büro"]\nDir = "~/.claude-work/"\n'
    text += f'[BINDINGS]\n"~/café/" = {{ Claude = "{unicodedata.normalize("NFD", "BÜRO")}" }}\n'
    fake.config.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert fake.given("claude", cwd=cafe) == "work"
    fake.ctl("bind", "codex:spare", cafe)
    saved = fake.config.read_bytes()
    assert saved.startswith(b"\xef\xbb\xbf[Accounts") and saved.count(b"\n") == saved.count(b"\r\n")
    assert (fake.given("claude", cwd=cafe), fake.given("codex", cwd=cafe)) == ("work", "spare")
    fake.config.write_text(text.replace("café", "Café"))
    assert "letter case" in fake.refusal("claude", cwd=cafe)
    fake.config.write_text(broken := text.replace("Claude =", "cluade ="))
    assert 'line 4: unknown key "cluade". Did you mean "claude"?' in fake.refusal("claude")
    assert "line 4" in fake.ctl("bind", "main", status=1) and fake.config.read_text() == broken


def test_edits_at_the_same_time_all_hold(fake):
    folders = [fake.home / f"folder-{number}" for number in range(8)]
    for folder in folders:
        folder.mkdir()
    assert [
        edit.wait() for edit in [fake.start("ctl", "bind", "work", folder) for folder in folders]
    ] == [0] * 8
    assert len(fake.json("bind")["bindings"]) == 8


@pytest.mark.needs("tmux")
def test_a_tmux_sessions_default_reaches_its_open_panes(fake):
    fake.ctl("add", "claude", name := "a#{x};", "--no-login")
    tmux = Tmux(fake)
    tmux.press(f"ctl default --tmux 'claude:{name}'; ctl which claude; DO=sleep claude\r")
    tmux.expect("this tmux session's default")
    assert fake.launch()["account"] == name and fake.given("claude") == "main"
    tmux.until(lambda: tmux.format("#{@turnout_account}") == name)
    tmux.press("\x03")
    tmux.until(lambda: tmux.format("#{@turnout_account}") == "")


def test_doctor_passes_a_sound_home_and_names_each_fault(bare):
    bare.enable("work").ctl("enable")
    assert {check["status"] for check in bare.json("doctor")["checks"]} == {"ok"}
    with (bare.home / ".bashrc").open("a") as rc:
        rc.write(
            f"alias claude='KEY=made-up-secret {bare.bin}/claude'\ncodex() {{ command codex; }}\n"
        )
    (bare.bin / "crontab").write_text(
        "#!/bin/sh\necho '# claude'; echo '0 3 * * * cd x && claude -p hi'\n"
    )
    (bare.bin / "crontab").chmod(0o755)
    (bare.dir("claude", "work") / "skills").symlink_to("nowhere")
    (bare.dir("claude", "work") / ".credentials.json").chmod(0o644)
    (bare.dir("codex", "work") / "auth.json").unlink()
    done = bare.run("ctl", "doctor", env={"ANTHROPIC_API_KEY": "made-up-secret"})
    for told in (
        "an alias goes past",
        "a shell function",
        "line 2 runs claude",
        "skills is broken",
        "chmod 600",
        "ctl login codex:work",
        "ANTHROPIC_API_KEY is set",
    ):
        assert told in done.stdout
    assert done.returncode == 1 and "made-up-secret" not in done.stdout


@pytest.mark.needs("strace")
def test_no_turnout_process_opens_a_credential(world):
    """Every command in `ctl --help` must be run here, so that new ones are covered as they come."""
    world.ctl("daemon", "stop")
    world.mock["claude"].accounts["main"].after_tool = world.mock["codex"].accounts[
        "main"
    ].after_tool = "limit"
    setups.marketplace(world)
    script = """
        ctl enable; ctl env; ctl list; ctl pool team main work --mode auto
        ctl default main; ctl bind main; ctl which
        ctl add claude new --no-login --share setup,settings,history
        ctl add codex new --no-login --share setup,history
        ctl add codex spare; ctl login spare --accept; ctl login codex:new --device-auth
        claude mcp add -s user notes --env KEY=x -- true; codex mcp add notes --env KEY=x -- true
        claude plugin marketplace add ~/shop; claude plugin install tidy@shop
        codex plugin marketplace add ~/shop; codex plugin add tidy@shop
        ctl sync spare --share defaults,mcp,memory --confirm notes; ctl trust
        ctl sync; ctl rename new newer
        claude -p RUN:true; ctl move last claude:spare
        codex exec --skip-git-repo-check RUN:true; ctl move last spare
        ctl; ctl ps; ctl usage --refresh; ctl top; ctl statusline --install; ctl statusline
        ctl sessions; ctl history; ctl resume; ctl handoff last; ctl switch
        ctl report; ctl run work true; ctl exec true; timeout 1 ctl events; ctl doctor; ctl unbind
        ctl run spare claude --settings ~/.claude/.credentials.json -p hello
        ctl alerts; ctl completion bash; ctl remove newer; ctl daemon status; ctl disable
    """
    commands = [
        line.split()[0]
        for line in world.ctl("--help").splitlines()
        if line.startswith("    ") and line[4] != " "
    ]
    assert [command for command in commands if f"ctl {command}" not in script] == []
    trace = world.root / "trace"
    calls = "trace=/^open,/^link,/^symlink,/^rename,execve,/^clone,/fork"
    world.run(
        "strace",
        "-f",
        "--seccomp-bpf",
        "-s",
        "300",
        "-e",
        calls,
        "-o",
        trace,
        "sh",
        "-c",
        script,
        timeout=200,
    )
    programs, parents, touched = {}, {}, []
    lines = [line.split(None, 1) for line in trace.read_text(errors="replace").splitlines()]
    for pid, call in lines:
        if (
            call.removeprefix("<... ").startswith(("clone", "fork", "vfork"))
            and call.rpartition("= ")[2].isdecimal()
        ):
            parents[call.rpartition("= ")[2]] = pid
    for pid, call in lines:
        if call.startswith("execve(") and "ENOENT" not in call:
            programs[pid] = call.split('"')[1]
        elif '.credentials.json"' in call or 'auth.json"' in call:
            while pid not in programs:
                pid = parents[pid]
            touched.append(programs[pid])
    official = {str(world.bin / "claude"), *(path for path in touched if "/vendor/" in path)}
    assert set(touched) == official and len(official) == 2
    for provider in "claude", "codex":
        assert "notes" in setups.servers(world, provider, "spare")
        assert "tidy@shop" in setups.plugins(world, provider, "spare")
    assert len(world.events("switch")) == 2 and len(world.events("move")) == 2
