import asyncio

from standardwebhooks import Webhook

from tests.support.fake_agent import reply


class Receiver:
    """Verifies each request with the official library as it comes, at the world's time."""

    def __init__(self, team, **registration):
        self.answer, self.delay, self.requests, self._team = reply({}), 0, [], team
        team.world.network.add(self._listen_at)
        webhook = team.manager.post("webhooks", {"url": self.url, **registration})
        self.id, self.secret = webhook["id"], webhook["secret"]

    def _listen_at(self, url):
        self.url = url
        return self

    async def handle(self, headers, body):
        notice = Webhook(self.secret).verify(body, headers)
        self.requests.append({**notice, "headers": headers, "body": body, "at": self._team.world.clock()})
        await asyncio.sleep(self.delay)
        return self.answer

    def types(self):
        return [request["type"] for request in self.requests]

    def deliveries(self):
        return self._team.manager.items(f"webhooks/{self.id}/deliveries")


def fail_a_run(team):
    run = team.manager.post("runs", {"agent": "reporter"})["id"]
    team.manager.post(f"runs/{run}/results", {"status": "failed"})
    return run
