"""What the API would have charged, by the price list that comes with genai-prices.

That library takes longer to load than a whole report, and too long for each request. So a model's
rates are looked up once, and kept in the ledger until the library changes.
"""

import importlib.util
import sqlite3
from datetime import UTC, datetime, time
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from controld import system
from controld.ledger import database
from controld.providers.counting import Context, Request
from controld.providers.token_sources import TOKEN_SOURCES

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

LIBRARY = "genai_prices"


class Rates(Struct, array_like=True, gc=False):
    """Dollars for one token or search, from `since` on, for a prompt longer than `above`."""

    since: float
    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    search: float


Schedule = list[Rates]  # The first that applies counts. It is empty for an unknown model.


def cost(schedule: Schedule, request: Request) -> float:
    prompt = request.input + request.cache_read + request.cache_write
    for rates in schedule:
        if request.at >= rates.since and prompt > rates.above:
            break
    return (
        request.input * rates.input
        + request.output * rates.output
        + request.cache_read * rates.cache_read
        + request.cache_write * rates.cache_write
        + request.cache_write_1h * (rates.cache_write_1h - rates.cache_write)
        + request.searches * rates.search
    )


def rates_of(price: "ModelPrice", since: float) -> Schedule:
    from genai_prices.types import TieredPrices, calc_unit_price

    # Tokens that have no price of their own cost what the wider kind does.
    cache_write = price.cache_write_5m_mtok or price.cache_write_mtok or price.input_mtok
    per_million = [
        price.input_mtok,
        price.output_mtok,
        price.input_mtok if price.cache_read_mtok is None else price.cache_read_mtok,
        cache_write,
        price.cache_write_1h_mtok or cache_write,
    ]
    tiered = [each for each in per_million if isinstance(each, TieredPrices)]
    thresholds = {-1, *(tier.start for each in tiered for tier in each.tiers)}
    search = float(calc_unit_price(price.web_searches_kcount, 1, 0, 1000))
    schedule = []
    for above in sorted(thresholds, reverse=True):
        per_token = [float(calc_unit_price(each, 1, above + 1, 10**6)) for each in per_million]
        schedule.append(msgspec.convert([since, above, *per_token, search], Rates))
    return schedule


def look_up(provider: str, name: str, tier: str | None) -> Schedule:
    from genai_prices import Usage, calc_price
    from genai_prices.types import StartDateConstraint

    source = TOKEN_SOURCES[provider]
    try:
        model = calc_price(Usage(input_tokens=0), name, provider_id=source.vendor).model
    except LookupError:
        return []
    dated = model.prices if isinstance(model.prices, list) else []
    constraints = [each.constraint for each in dated]
    constraints += [each.constraint for each in model.price_variants or ()]
    starts = {datetime.fromtimestamp(0, UTC)}
    for constraint in constraints:
        if isinstance(constraint, StartDateConstraint):
            starts.add(datetime.combine(constraint.start_date, time(), UTC))
    variant = {source.tier_key: tier} if tier else None
    return [
        rates
        for start in sorted(starts, reverse=True)
        for rates in rates_of(model.get_prices(start, variant), start.timestamp())
    ]


class PriceList:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.known = {
            model: msgspec.msgpack.decode(schedule, type=Schedule)
            for model, schedule in db.execute("SELECT model, schedule FROM prices")
        }

    def schedule(self, provider: str, context: Context) -> Schedule:
        if not context.model:
            return []
        key = f"{provider}/{context.model}/{context.tier or ''}"
        if key not in self.known:
            self.known[key] = look_up(provider, context.model, context.tier)
            data = msgspec.msgpack.encode(self.known[key])
            self.db.execute("REPLACE INTO prices VALUES (?, ?)", [key, data])
        return self.known[key]


def forget_outdated(db: sqlite3.Connection) -> None:
    """After an upgrade of the library, every request is priced again."""
    library = importlib.util.find_spec(LIBRARY)
    edition = str(system.stamp(library.origin or "") if library else None)
    if database.mark(db, "price list") != edition:
        db.execute("DELETE FROM prices")
        database.outdate_everything(db)
        database.set_mark(db, "price list", edition)


def load_early(db: sqlite3.Connection) -> None:
    """Loads the library if it is sure to be needed. The caller has time for that now."""
    if not db.execute("SELECT 1 FROM prices").fetchone():
        importlib.import_module(LIBRARY)
