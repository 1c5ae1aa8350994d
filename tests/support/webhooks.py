"""Small bodies in each sender's format, and a way to post them."""

import json

NO_TIME = "0001-01-01T00:00:00Z"


def alert(instance="db-1:9100", status="firing", summary="The disk is 91% full", labels=(), **fields):
    return {
        "status": status,
        "labels": {"alertname": "DiskFull", "instance": instance, "job": "node", **dict(labels)},
        "annotations": {"summary": summary},
        "startsAt": "2027-01-04T09:41:07.123456789+01:00",
        "endsAt": NO_TIME,
        "generatorURL": "http://prometheus.example/graph?g0.expr=disk",
        "fingerprint": f"of-{instance}",
        **fields,
    }


def group(*alerts, **fields):
    return {"version": "4", "status": "firing", "truncatedAlerts": 0, "alerts": list(alerts), **fields}


def beat(status, reason="timeout of 48000ms exceeded", **monitor):
    return {
        "heartbeat": {"monitorID": 7, "status": status, "time": "2027-01-04 08:58:01.250", "msg": reason},
        "monitor": {"id": 7, "name": "Web shop", "url": "https://shop.example/", "tags": [], **monitor},
        "msg": f"[Web shop] {reason}",
    }


def event(**fields):
    repository = {"full_name": "acme/shop", "html_url": "https://github.com/acme/shop"}
    return {"repository": repository, "sender": {"login": "octocat"}, **fields}


def run(conclusion, action="completed", workflow="CI", **fields):
    workflow_run = {
        "name": workflow,
        "status": "completed" if conclusion else "queued",
        "conclusion": conclusion,
        "head_branch": "main",
        "head_commit": {"message": "Round the totals\n\nThey were a cent out."},
        "head_repository": {"full_name": "acme/shop"},
        "created_at": "2027-01-04T08:00:00Z",
        "run_attempt": 1,
        "html_url": "https://github.com/acme/shop/actions/runs/1",
        **fields,
    }
    return event(action=action, workflow={"name": workflow}, workflow_run=workflow_run)


def samples(words="The nightly backup failed"):
    """By sender: a path, the headers that it needs, and a body that pings and holds these words."""
    return {
        "alertmanager": ("/hooks/alertmanager", {}, group(alert(summary=words))),
        "grafana": ("/hooks/grafana", {}, group(alert(summary=words, values={"A": 91}), version="1")),
        "kuma": ("/hooks/kuma", {}, beat(0, words)),
        "github": ("/hooks/github", {"X-GitHub-Event": "workflow_run"}, run("failure", head_commit={"message": words})),
        "slack": ("/hooks/slack", {}, {"text": words}),
        "apprise": ("/hooks/apprise", {}, {"version": "1.0", "title": "", "message": words, "type": "info"}),
        "ntfy": ("/ntfy", {}, {"topic": "backups", "message": words}),
        "gotify": ("/gotify/message", {}, {"message": words}),
    }


def encoded(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()
