"""Chains each workspace's events, and signs checkpoints and reports.

It only ever moves forward, and only over commits that match their MAC, so altered history is never signed.
"""

from functools import partial

import orjson
import structlog
from eventsourcing.persistence import Notification

from timekept.application.audit import chain, commit_macs, reports
from timekept.application.errors import Unreadable
from timekept.application.ports.secrets import SigningKey, Vault
from timekept.application.store.public_form import public_json
from timekept.application.store.records import ReportSeal
from timekept.application.store.timekept import Timekept
from timekept.application.workers.follower import Batch, Follower
from timekept.application.workers.loop import Burst
from timekept.domain.grading.events import RunReported
from timekept.domain.run.run import Run
from timekept.domain.streams import id_of, workspace_of
from timekept.domain.values import rfc3339
from timekept.projections.tables import Row

_MAX_WAIT_SECONDS = 20
log = structlog.get_logger()


class Sealer(Follower):
    def __init__(self, app: Timekept, burst: Burst) -> None:
        super().__init__("seals", app, requires="started", yields_to=burst, drains=True)
        self._storage = app.storage

    async def catch_up(self, workspace: str) -> None:
        """Return once all that the workspace has in the log now is sealed."""
        await self.wait_for(
            await self._app.read(partial(self._app.recorder.head, workspace)), _MAX_WAIT_SECONDS
        )

    def batch_end(self, start: int) -> int:
        """A commit is never split, since its MAC covers all of it."""
        end = super().batch_end(start)
        last = self._storage.commit_macs.find("position", 1, position__gt=end)
        return last[0].position if last and last[0].first <= end else end

    async def process(self, batch: Batch) -> int:
        await self._app.database.call(partial(self._seal, batch))
        return batch.end

    def _seal(self, batch: Batch) -> None:
        storage, (start, end, _, notifications) = self._storage, batch
        # The work is done outside the write, so that it holds up no firing on SQLite.
        with storage.database.reading():
            now, _ = (
                self._app.check_node()
            )  # An unfit node signs nothing, but serves what others have signed.
            macs = storage.commit_macs.find("position", end - start, position__gt=start, position__le=end)
            events = commit_macs.authentic(storage, macs, notifications)
            key, signed_at = storage.signing_keys.current("seal"), rfc3339(now)
            links, checkpoints = self._extend_chains(events, key, signed_at)
            seals = [
                self._seal_report(each, key, signed_at) for each in events if each.topic == RunReported.TOPIC
            ]
        with storage.database.writing():
            self.advance(start, end)
            storage.chains.extend(links, checkpoints)
            storage.report_seals.add(*filter(None, seals), on_conflict="keep")
            storage.commit_macs.remove(position__le=end)
        if doubtful := len(notifications) - len(events):
            log.error("events that match no commit MAC stay unsealed", count=doubtful, after=start, until=end)

    def _extend_chains(
        self, events: list[Notification], key: SigningKey, signed_at: str
    ) -> tuple[list[Row], list[Row]]:
        """Each batch ends with a checkpoint for every workspace in it, so the last checkpoint is a chain's head."""
        workspaces = [workspace_of(str(event.originator_id)) for event in events]
        heads = {workspace: (0, chain.genesis(workspace)) for workspace in dict.fromkeys(workspaces)}
        heads |= self._storage.chains.heads(heads)
        links = []
        for workspace, event in zip(workspaces, events, strict=True):
            sequence, hash = heads[workspace]
            head = heads[workspace] = sequence + 1, chain.link(hash, public_json(event))
            links.append((event.id, workspace, *head))
        return links, [
            (
                workspace,
                *head,
                signed_at,
                key.kid,
                key.sign(chain.checkpoint_message(workspace, *head, signed_at)),
            )
            for workspace, head in heads.items()
        ]

    def _seal_report(self, reported: Notification, key: SigningKey, signed_at: str) -> ReportSeal | None:
        stream = str(reported.originator_id)
        # This raises if a newer release wrote part of the run, which the report would lack.
        self._app.repository.readable(Run, [stream])
        history = self._app.recorder.select_events(stream)

        def seal(vault: Vault | None) -> str:
            signature = key.sign(chain.report_message(reports.document(history, vault, reported), signed_at))
            return orjson.dumps(
                {"alg": "EdDSA", "kid": key.kid, "signed_at": signed_at, "signature": signature}
            ).decode()

        try:
            return ReportSeal(stream, seal(None), seal(self._storage.vault))
        except (ValueError, KeyError, Unreadable):
            log.error("an unreadable report stays unsealed", run_id=id_of(stream))
            return None
