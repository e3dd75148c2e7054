"""Giving an account MCP servers, plugins and settings, and reading back what it has."""

import json
import sys
import tomllib

from .world import RIG


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def cli(world, provider, name, *args, **options):
    """Runs the real CLI on this account, without turnout."""
    variable = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME"}[provider]
    env = {variable: None if name == "main" else world.dir(provider, name)}
    done = world.run(world.bin / provider, *args, env=env, **options)
    assert done.returncode == 0, done
    return done.stdout


def add_server(world, provider, server, *options, tool="look", account="main", scope="user"):
    scoped = ["--scope", scope] if provider == "claude" else []
    command = [sys.executable, "-IS", str(RIG / "mcp_server.py"), tool]
    cli(world, provider, account, "mcp", "add", *scoped, server, *options, "--", *command)


def servers_file(world, provider, name):
    if provider == "codex":
        return world.dir(provider, name) / "config.toml"
    return (world.home if name == "main" else world.dir(provider, name)) / ".claude.json"


def config(world, provider, name):
    parse = tomllib.loads if provider == "codex" else json.loads
    return parse(servers_file(world, provider, name).read_text())


def servers(world, provider, name):
    key = "mcp_servers" if provider == "codex" else "mcpServers"
    return config(world, provider, name).get(key, {})


def repository(world, path):
    path.mkdir(parents=True, exist_ok=True)
    identity = "-c user.name=tester -c user.email=tester@example.test"
    script = f"git init -q && git {identity} commit -q --allow-empty -m first"
    assert world.run("sh", "-c", script, cwd=path).returncode == 0
    return path


def marketplace(world, version="1.0.0", name="shop"):
    """A folder that both CLIs take for a marketplace. Each plugin has a skill of its own name."""
    root, names = world.home / name, ("tidy", "lint")
    listed = [{"name": plugin, "source": f"./{plugin}"} for plugin in names]
    catalogue = {"name": name, "owner": {"name": "Made up"}, "plugins": listed}
    write(root / ".claude-plugin/marketplace.json", catalogue)
    for plugin in names:
        write(root / plugin / ".claude-plugin/plugin.json", {"name": plugin, "version": version})
        skill = f"---\nname: {plugin}\ndescription: The {plugin} skill {version}\n---\nDo it.\n"
        write(root / plugin / f"skills/{plugin}/SKILL.md", skill)
    return root


def add_plugin(world, provider, plugin, account="main"):
    cli(world, provider, account, "plugin", "install" if provider == "claude" else "add", plugin)


def plugins(world, provider, name):
    """By the CLI's own word: each plugin's version, and whether it is enabled."""
    listed = json.loads(cli(world, provider, name, "plugin", "list", "--json"))
    if provider == "codex":
        listed = [each | {"id": each["pluginId"]} for each in listed["installed"]]
    return {
        each["id"]: (each["version"], each["enabled"])
        for each in listed
        if not each["id"].endswith("@builtin")
    }


def steps(world, *argv):
    """What `ctl sync` reports, as details by action and subject."""
    reported = world.json("sync", *argv)["steps"]
    return {(step["action"], step["what"]): step["detail"] for step in reported}
