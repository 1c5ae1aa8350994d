"""Slack, through slack-sdk: an app in a DM, heard in Socket Mode."""

from platforms.descriptor import Descriptor

DESCRIPTOR = Descriptor("platforms.slack.platform:Slack", "platforms.slack.feed:SlackFeed")
