"""The answer to plain `ctl`: accounts and launches in one reply, to be drawn together."""

from controld.daemon.api.launches import LaunchReports
from controld.daemon.api.usage import UsageReports
from controld.protocol import OverviewRequest, PsRequest, Reply


async def answer(usage: UsageReports, launches: LaunchReports, request: OverviewRequest) -> Reply:
    return await usage.answer(request) | await launches.answer(PsRequest())
