"""Web Push to the page, installed as an app. actors/web/phones.py takes its subscriptions."""

from platforms.descriptor import Descriptor

DESCRIPTOR = Descriptor("platforms.push.platform:Push")
