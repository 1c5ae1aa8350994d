"""SMS, email and push, through Apprise. It only sends."""

from platforms.descriptor import Descriptor

DESCRIPTOR = Descriptor("platforms.apprise.platform:Apprise", checks_settings=True)
