"""The people, groups and conversations of the stand-in's workspace. Each exists as soon as a test names it."""

from standins.slack_content import require

OWNER, STRANGER, BOT = "U0OWNER", "U0STRANGER", "U0BOT"
DM = "D0OWNER"
OWNERS_GROUP, OTHER_GROUP = "S0ONCALL", "S0DESIGN"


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
