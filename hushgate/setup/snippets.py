"""What to paste into each sender. The docs show these, and the tests run them."""

from string import Template
from urllib.parse import urlsplit

SNIPPETS = {
    "curl": """\
curl -fsS $url/v1/messages -H 'Authorization: Bearer $token' \\
  -d '{"text": "The nightly backup failed", "severity": "high"}'
""",
    "prometheus": """\
alerting:
  alertmanagers:
    - scheme: $scheme
      path_prefix: $path/
      authorization:
        credentials: "$token"
      static_configs:
        - targets: ["$host"]
""",
    "alertmanager": """\
route:
  receiver: hushgate
receivers:
  - name: hushgate
    webhook_configs:
      - url: $url/hooks/alertmanager
        send_resolved: true
        http_config:
          authorization:
            credentials: "$token"
""",
    "grafana": """\
Alerting > Contact points > Create contact point
  Integration:                          Webhook
  URL:                                  $url/hooks/grafana
  Authorization Header - Scheme:        Bearer
  Authorization Header - Credentials:   $token
""",
    "kuma": """\
Settings > Notifications > Setup Notification
  Notification Type:    Webhook
  Post URL:             $url/hooks/kuma
  Request Body:         Preset - application/json
  Additional Headers:   {"Authorization": "Bearer $token"}
""",
    "github": """\
Settings > Webhooks > Add webhook
  Payload URL:    $url/hooks/github
  Content type:   application/json
  Secret:         $token
  Events:         Workflow runs, Deployment statuses, Dependabot alerts
""",
    "slack": """\
$url/hooks/slack/$token
""",
    "apprise": """\
apprise -t Backup -b 'The nightly backup failed' 'json$s://hushgate:$token@$host$path/hooks/apprise'
""",
    "ntfy": """\
curl -fsS $url/ntfy/backups -H 'Authorization: Bearer $token' \\
  -H 'Title: Backup' -d 'The nightly backup failed'
""",
    "apprise-ntfy": """\
apprise -t Backup -b 'The nightly backup failed' 'ntfy$s://hushgate:$token@$host/ntfy'
""",
    "gotify": """\
curl -fsS $url/gotify/message -H 'X-Gotify-Key: $token' \\
  -F title=Backup -F 'message=The nightly backup failed'
""",
    "apprise-gotify": """\
apprise -t Backup -b 'The nightly backup failed' 'gotify$s://$host$path/gotify/$token'
""",
    "shoutrrr": """\
gotify://$host$path/gotify/$token?disabletls=$plain
""",
}


def snippet(sender: str, url: str, token: str) -> str:
    url = url.rstrip("/")
    scheme, host, path, *_ = urlsplit(url)
    # Apprise marks TLS with an `s` after the name of the service.
    parts = {"scheme": scheme, "host": host, "path": path, "s": scheme.removeprefix("http")}
    return Template(SNIPPETS[sender]).substitute(parts, url=url, token=token, plain="no" if parts["s"] else "yes")
