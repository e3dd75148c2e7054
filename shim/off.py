"""`TURNOUT_OFF=1`: the real CLI, with no daemon, no config and no account."""

from shim import Refusal, client, marks, search

TYPE_CHECKING = False  # Importing typing would slow the launch.
if TYPE_CHECKING:
    from shim.client import Message, Places

TRIED = "TURNOUT_TRIED"


def is_asked_for(env: dict[str, str]) -> bool:
    return env.get("TURNOUT_OFF", "").lower() in ("1", "true", "yes", "on")


def recorded_path(places: "Places") -> str:
    try:
        with open(client.raw(f"{places['data']}/install.json"), "rb") as record:
            return str(client.decode(record.read())["path"])
    except (OSError, ValueError, KeyError):
        return search.DEFAULT_PATH


def plan(places: "Places", request: "Message") -> "Message":
    name = request["provider"]
    path = request["env"].get("PATH", search.DEFAULT_PATH)
    recorded = recorded_path(places)
    tried = [entry for entry in request["env"].get(TRIED, "").split(":") if entry]
    binary = request["binary"] or search.find(name, [path, recorded], request["cwd"], tried)
    program, argv = search.command(name, binary, path, recorded)
    try:
        alone = search.find(name, [path, recorded], request["cwd"], [*tried, binary]) == binary
    except Refusal:
        alone = True
    # The only binary of this name must be the real CLI, so its environment stays as it is.
    # Anything else may be another tool's shim that calls ours again.
    plain = alone and not search.head(binary).startswith(b"#!")
    # The shell hook's way of refusing must not stop this either.
    changes: dict[str, str | None] = {
        variable: None for variable, value in request["env"].items() if value == marks.BLOCKED
    }
    if not plain:
        changes[TRIED] = ":".join([*tried, binary])
    return {"program": program, "argv": argv, "env": changes}
