"""The people, groups and conversations of the stand-in's workspace. Each exists as soon as a test names it."""

import re
from pathlib import Path

from ruamel.yaml import YAML

from tests.support.standins.slack_content import require

OWNER, STRANGER, BOT = "U0OWNER", "U0STRANGER", "U0BOT"
DM = "D0OWNER"
OWNERS_GROUP, OTHER_GROUP = "S0ONCALL", "S0DESIGN"

_SET_UP_PAGE = (Path(__file__).parents[3] / "docs/platforms/slack.md").read_text()
_MANIFEST = YAML(typ="safe").load(re.findall(r"```yaml\n(.*?)```", _SET_UP_PAGE, re.DOTALL)[0])
_GRANTED = _MANIFEST["oauth_config"]["scopes"]
_FAMILIES = {
    "channel": "channels",
    "public_channel": "channels",
    "private_channel": "groups",
    "im": "im",
    "mpim": "mpim",
}
# A scope with no family is needed for each kind of conversation that the request names.
_NEEDS = {
    "auth.test": None,
    "apps.connections.open": None,
    **dict.fromkeys(("chat.postMessage", "chat.update", "chat.postEphemeral"), "chat:write"),
    **dict.fromkeys(("files.getUploadURLExternal", "files.completeUploadExternal"), "files:write"),
    **dict.fromkeys(("conversations.history", "conversations.replies"), ":history"),
    **dict.fromkeys(("conversations.info", "users.conversations"), ":read"),
    "conversations.open": "im:write",
    "users.info": "users:read",
    "usergroups.list": "usergroups:read",
}


class Workspace:
    def __init__(self):
        self.people = {OWNER: "owner", STRANGER: "stranger", BOT: "hushgate"}
        self.conversations = {DM: {"id": DM, "is_im": True, "user": BOT}}
        self.methods = {
            "users.info": self._person,
            "users.conversations": self._list,
            "conversations.info": lambda form: {"channel": self.find(form)},
            "usergroups.list": self._groups,
        }

    def user_id(self, name):
        return next((id_ for id_, known in self.people.items() if known == name), None) or self._add_person(name)

    def channel_id(self, name):
        """`@alice` is the owner's DM with her, and `@alice,bob` a group DM."""
        if not name.startswith("@"):
            about = {"id": f"C0{_letters(name)}", "name": name}
        elif "," in name:
            about = {"id": f"G0{_letters(name)}", "name": f"mpdm-{name[1:].replace(',', '--')}-1", "is_mpim": True}
        else:
            about = {"id": f"D1{_letters(name)}", "is_im": True, "user": self.user_id(name[1:])}
        return self.conversations.setdefault(about["id"], about)["id"]

    def kind(self, channel):
        about = self.conversations[channel]
        return "im" if about.get("is_im") else "mpim" if about.get("is_mpim") else "channel"

    def bot_sees(self, channel):
        return channel == DM or self.kind(channel) == "channel"

    def permits(self, method, form):
        """The app has the scopes of the manifest on the set-up page, and no others."""
        scope, granted = _NEEDS[method], _GRANTED["user" if form["as_owner"] else "bot"]
        if scope and scope.startswith(":"):
            kinds = form["types"].split(",") if "types" in form else [self.kind(self.find(form)["id"])]
            return all(_FAMILIES[kind] + scope in granted for kind in kinds)
        return scope in (None, *granted)

    def find(self, form):
        channel = form.get("channel")
        require(channel in self.conversations and (form["as_owner"] or self.bot_sees(channel)), "channel_not_found")
        return self.conversations[channel]

    def _add_person(self, name):
        self.people[id_ := f"U0{_letters(name)}"] = name
        return id_

    def _person(self, form):
        require(name := self.people.get(form.get("user")), "user_not_found")
        profile = {"display_name": name, "real_name": f"{name.title()} Example"}
        return {"user": {"id": form["user"], "name": name, "profile": profile}}

    def _list(self, form):
        direct = "im" in form.get("types", "").split(",")
        seen = [each for each in self.conversations if form["as_owner"] or self.bot_sees(each)]
        return {"channels": [self.conversations[each] for each in seen if direct or self.kind(each) == "channel"]}

    def _groups(self, form):
        groups = ((OWNERS_GROUP, "oncall", [OWNER, STRANGER]), (OTHER_GROUP, "design", [STRANGER]))
        listed = form.get("include_users") in ("1", "true")
        return {"usergroups": [{"id": id_, "handle": name} | {"users": users * listed} for id_, name, users in groups]}


def _letters(name):
    return "".join(filter(str.isalnum, name)).upper()
