"""The chat commands, as each platform spells them."""

from config.platforms import traits_of

_HELP = """\
To answer a message, reply to it. To an alert, reply ack, snooze 8h or close. You can also write:
/status  how things stand
/open  open questions and incidents
/questions  the next questions that were too many to send
/digest  the digest, now
/mute [source] [2h]  hold all but criticals, for an hour unless you say
/unmute [source]
/silence NAME [2h or 22:00-23:00]  hold a host, an alert or a source, criticals too
/silences  list them
/unsilence [NAME]
/why  as a reply: why you were sent that"""


def command_mark(platform: str) -> str:
    return traits_of(platform).command_mark


def help_for(platform: str) -> str:
    return _HELP.replace("/", command_mark(platform))
