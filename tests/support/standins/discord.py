"""A loopback Discord for the real discord.py to talk to, with Discord's limits and faults."""

import json
import re
import time
from functools import partial

from aiohttp import web

from tests.support.standins import discord_rest as rest
from tests.support.standins.discord_gateway import DM_MESSAGES, DM_REACTIONS, GUILD_MESSAGES, GUILD_REACTIONS, Gateway
from tests.support.standins.discord_markdown import render
from tests.support.standins.discord_rest import BOT, CHANNEL, DM, OWNER, SERVER, STRANGER, STRANGERS_DM, Refusal, Rest
from tests.support.standins.server import CachedAlert, StandIn

ERRORS = {
    "500": (500, "500: Internal Server Error"),
    "429": (429, "You are being rate limited.", 0, 7),
    "429-brief": (429, "You are being rate limited.", 0, 0.376),
    "403": (403, "Cannot send messages to this user", 50007),
    "400": (400, "Invalid Form Body", 50035),
}


async def _read(request):
    if request.method == "GET":
        return dict(request.query)
    if request.content_type == "application/json":
        return await request.json()
    form = await request.post()
    with form["files[0]"].file as file:
        return json.loads(form["payload_json"]) | {"file": file.read(), "filename": form["files[0]"].filename}


class FakeDiscord(StandIn):
    """One bot, its owner's DM, and a server that they share.

    Discord lets any number of programs listen with one token and tells none of them, so there is no rival to show.
    """

    name = "discord"
    token = "stand-in.discord.token"
    owner_id = int(OWNER["id"])
    errors, writes, methods = ERRORS, ("send", "edit"), tuple(name for _, _, name in Rest.ROUTES)
    owners_group, other_group, everyone = f"<@&{rest.OWNERS_ROLE}>", f"<@&{rest.OTHER_ROLE}>", "@everyone"

    def __init__(self, monotonic=time.monotonic, now=time.time, rate=1.0, burst=5):
        super().__init__()
        self._people = {user["username"]: user for user in (OWNER, STRANGER, BOT)}
        self.url = f"http://127.0.0.1:{self._port}/api/v10"
        self.gateway = Gateway(f"ws://127.0.0.1:{self._port}/gateway", BOT, self._accepts, monotonic)
        self._rest = Rest(self.messages, self.gateway, monotonic, now, rate, burst)
        self.toasts = self._rest.toasts
        self.settings = {
            "token": self.token,
            "owner_id": self.owner_id,
            "api_url": self.url,
            "gateway_url": self.gateway.url,
        }

    @property
    def listeners(self):
        """A connection counts from when it has a session, since before that it receives nothing."""
        return len(self.gateway.listeners)

    @property
    def most_listeners(self):
        return self.gateway.most_listeners

    @property
    def connects(self):
        return self.gateway.connects

    @property
    def unacknowledged(self):
        """Discord takes no acknowledgements. These are the events that resuming would replay."""
        return self.gateway.held

    def delete(self, message_id):
        with self._changed:
            self.messages.remove(self._rest.find(message_id))
            del self._rest.said[DM][str(message_id)]
            self._changed.notify_all()

    def owner_says(self, text, reply_to=None):
        return self.says(OWNER, DM, text, reply_to=reply_to)

    def owner_says_elsewhere(self, text, mention_bot=False):
        return self.says(OWNER, CHANNEL, f"<@{BOT['id']}> {text}" if mention_bot else text)

    def stranger_says(self, text):
        return self.says(STRANGER, STRANGERS_DM, text)

    def user_id(self, name):
        user = {"id": str(3000 + len(self._people)), "username": name, "global_name": f"{name.title()} Example"}
        return self._people.setdefault(name, user)["id"]

    def channel_id(self, name):
        places = self._rest.places
        id_ = next((id_ for id_, place in places.items() if place["name"] == name), str(6000 + len(places)))
        places.setdefault(id_, {"name": name, "type": 0})
        return id_

    def mention(self, name):
        return f"<@{self.user_id(name)}>"

    def posts(self, text, by="alice", channel="general", thread=None, *, file=None, bot=False, reply_to=None):
        """`text` is in Discord's own markup. A thread is a channel, with the id of the message that began it."""
        with self._changed:
            self.user_id(by)
            where, root = self.channel_id(channel), thread and (thread.reply_to or thread.id)
            if root:
                self._rest.places.setdefault(root, {"name": "a thread", "type": 11, "parent_id": thread.channel})
        author, files = self._people[by] | {"bot": bot}, [{"filename": file}] if file else []
        return self.says(author, root or where, text, reply_to, attachments=files)._replace(reply_to=root)

    def says(self, author, channel, text, reply_to=None, **fields):
        with self._changed:
            said = self._rest.said[channel]
            message = {"id": self._rest.new_id(), "channel_id": channel, "type": 0, "author": author}
            message |= self._content(text) | {"edited_timestamp": None, **fields}
            if reply_to:
                reference = {"type": 0, "message_id": str(reply_to.id), "channel_id": channel}
                message |= {
                    "type": 19,
                    "message_reference": reference,
                    "referenced_message": said.get(str(reply_to.id)),
                }
            said[message["id"]] = message
            self._raise("MESSAGE_CREATE", message, DM_MESSAGES, GUILD_MESSAGES)
        return CachedAlert(message["id"], None, channel)

    def edits(self, said, text):
        with self._changed:
            message = self._rest.said[said.channel][said.id]
            message |= self._content(text) | {"edited_timestamp": self._rest.new_timestamp()}
            self._raise("MESSAGE_UPDATE", message, DM_MESSAGES, GUILD_MESSAGES)

    def reacts(self, message, emoji="👍", stranger=False, custom=False):
        """No stranger can reach the owner's DM. The gateway must not count on that, so here one can."""
        with self._changed:
            channel = getattr(message, "channel", DM)
            stored, user = self._rest.said[channel][str(message.id)], STRANGER if stranger else OWNER
            sign = {"id": "7001" if custom else None, "name": emoji}
            stored["reactions"] = [*stored.get("reactions", []), {"emoji": sign, "count": 1, "me": False}]
            self._rest.reacted[stored["id"], emoji + ":7001" * custom].append(user)
            event = {
                "user_id": user["id"],
                "channel_id": channel,
                "message_id": stored["id"],
                "message_author_id": stored["author"]["id"],
                "emoji": sign,
                "burst": False,
                "type": 0,
            }
            self._raise("MESSAGE_REACTION_ADD", event, DM_REACTIONS, GUILD_REACTIONS)

    def taps(self, message, label, stranger=False):
        with self._changed:
            interaction = self._rest.new_id()
            token = f"interaction-token-{interaction}"
            self._rest.interactions[token] = {"id": interaction, "at": time.monotonic(), "answered": False}
            event = {
                "id": interaction,
                "application_id": BOT["id"],
                "type": 3,
                "token": token,
                "channel_id": DM,
                "user": STRANGER if stranger else OWNER,
                "message": {"id": str(message.id), "channel_id": DM, "author": BOT},
                "data": {"component_type": 2, "custom_id": message.ever_offered[label]},
            }
            self._soon(self.gateway.dispatch, "INTERACTION_CREATE", event)

    def drained(self):
        """The listener has been given all that it can be."""
        return self._run(self.gateway.drained())

    def go_deaf(self):
        self._at_once(self.gateway.go_deaf)

    def pulse(self):
        self._soon(self.gateway.pulse)

    def drop_listeners(self, code=4000, resumable=True):
        if not resumable:
            self._at_once(self.gateway.forget_sessions)
        self._at_once(self.gateway.close_all, code)

    def revoke_token(self):
        self._revoked = True
        self.drop_listeners(4004, resumable=False)

    def _accepts(self, token):
        return token == self.token and not self._revoked

    def _soon(self, call, *arguments):
        self._loop.call_soon_threadsafe(call, *arguments)

    def _content(self, text):
        mentions = [user for user in self._people.values() if f"<@{user['id']}>" in text]
        roles, everyone = re.findall(r"<@&(\d+)>", text), bool(re.search("@everyone|@here", text))
        return {"content": text, "mentions": mentions, "mention_roles": roles, "mention_everyone": everyone}

    def _raise(self, name, event, dm_intent, server_intent):
        if event["channel_id"] in (DM, STRANGERS_DM):
            self._soon(self.gateway.dispatch, name, dict(event), dm_intent)
        else:
            self._soon(self.gateway.dispatch, name, event | {"guild_id": SERVER}, server_intent)

    def _add_routes(self, router):
        router.add_get("/gateway", self.gateway.serve)
        for verb, path, method in Rest.ROUTES:
            router.add_route(verb, f"/api/v10{path}", partial(self._handle, method))

    async def _handle(self, method, request):
        arrived = time.perf_counter()
        body = await _read(request) | {"arrived": arrived}
        fault = response = None
        with self._changed:
            self.calls.append(method)
            try:
                # An interaction's own token is all the authority that its answer needs.
                kind, _, token = request.headers.get("Authorization", "").partition(" ")
                if "token" not in request.match_info and not (kind == "Bot" and self._accepts(token)):
                    raise Refusal(401, "401: Unauthorized")
                fault = self._take_fault(method, render(body.get("content", "")).text)
                if not fault or fault.kind.startswith("accept-"):
                    result = getattr(self._rest, method)(body, **request.match_info)
                    headers = self._rest.bucket_headers() if method in ("send", "edit") else None
                    response = web.Response(status=204) if result is None else rest.answer(result, headers=headers)
            except Refusal as refusal:
                self.refusals.append((method, *refusal.args[:2]))
                response = rest.error(*refusal.args)
            self._changed.notify_all()
        return await self._misbehave(request, fault, rest.error) if fault else response
