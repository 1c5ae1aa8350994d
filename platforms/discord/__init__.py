"""Discord, through discord.py: a bot in a DM, heard on the gateway."""

from platforms.descriptor import Descriptor

DESCRIPTOR = Descriptor("platforms.discord.platform:Discord", "platforms.discord.feed:DiscordFeed")
