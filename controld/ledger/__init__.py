"""The ledger: how many tokens each request used, and which account paid for it.

`update` reads what is new in the transcripts, and `report` answers questions from the totals.
Both run in `ctl` or in a worker process, never in the daemon.
"""

FIELDS = ("account", "project", "day", "month", "model", "session")  # What a report can be by.
