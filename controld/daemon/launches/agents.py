"""Finding the background agents that a CLI's own supervisor starts, which no shim ever sees."""

from collections.abc import Iterator

from controld import system
from controld.daemon.launches.processes import Cli
from controld.model import Account, Receipt
from controld.providers import PROVIDERS
from controld.store import receipts

KIND = "background"


def accounts_with_agents(accounts: list[Account]) -> list[Account]:
    """Those that have ever had one. This costs a stat for each account."""
    return [each for each in accounts if PROVIDERS[each.provider].sessions.has_had_agents(each)]


def running_on(accounts: list[Account]) -> Iterator[tuple[Receipt, Cli]]:
    """Each agent as a launch that is confirmed already. It reads many files, so use a thread."""
    for account in accounts:
        for agent in PROVIDERS[account.provider].sessions.agents(account):
            birth = system.birth(agent.pid)
            if not birth:
                continue
            receipt = Receipt(
                id=agent.id,
                provider=account.provider,
                origin="session",
                pid=agent.pid,
                at=agent.started_at,
                binary="",
                kind=KIND,
                version=receipts.VERSION,
                birth=birth,
                account=account.name,
                key=account.key,
                value=account.value,
                why="a background agent",
                cwd=agent.cwd,
                session=agent.session,
            )
            yield receipt, Cli(agent.pid, birth, native=True, right_dir=True)
