"""Which view draws the reply to which request."""

from datetime import tzinfo

from controld import protocol
from controld.protocol import Reply
from controld.views import overview, tables, usage
from controld.views.screen import Screen


def draw(request: protocol.ReportRequest, reply: Reply, zone: tzinfo | None = None) -> str:
    """Times are written for `zone`. Nothing is shared, so threads may call this at once."""
    screen = Screen(request.columns, request.colour, zone)
    match request:
        case protocol.PsRequest():
            return tables.launches(screen, reply["launches"])
        case protocol.HistoryRequest():
            return tables.events(screen, reply["events"])
        case protocol.SessionsRequest():
            return tables.sessions(screen, reply["sessions"], reply["total"], request.all)
        case protocol.OverviewRequest():
            return overview.draw(screen, reply["accounts"], reply["launches"])
        case protocol.UsageRequest():
            shown = reply["accounts"] if request.account else usage.in_use(reply["accounts"])
            return "\n".join(usage.cards(screen, shown))
    return tables.accounts(screen, reply["accounts"])
