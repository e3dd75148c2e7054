"""`TURNOUT_OFF=1`: the real CLI, with no daemon, no config and no account."""

from shim import Refusal, client, search

TYPE_CHECKING = False  # Importing typing would slow the launch.
if TYPE_CHECKING:
    from shim.client import Message, Places

TRIED = "TURNOUT_TRIED"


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
    return {
        "program": program,
        "argv": argv,
        "env": {} if plain else {TRIED: ":".join([*tried, binary])},
    }
