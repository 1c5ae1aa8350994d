"""ntfy's own apps, subscribed to the gateway itself. actors/ingress/ntfy.py serves them."""

from platforms.descriptor import Descriptor

DESCRIPTOR = Descriptor("platforms.ntfy.platform:Ntfy")
