"""GitHub's webhooks. Workflows, deployments and security alerts are incidents; all else waits for the digest.

On a public repository anyone can write a comment, a title, or a fork's branch and workflow. None of that is kept,
and none of it moves an incident. A job's event does not say whether it ran for a fork, so its name is kept only short.
"""

from collections.abc import Callable
from datetime import timedelta

from msgspec.structs import replace

from protocols.formats.shaping import for_the_digest, incident_name, link, trial
from protocols.formats.wire import Fields, Post
from protocols.intake import BadInput
from protocols.label_limits import kept_labels
from protocols.messages import Evidence, Message, Severity, State
from protocols.text import one_line, plural

_RUN_ENDINGS = {"success": "passed", "failure": "failed", "timed_out": "timed out", "startup_failure": "did not start"}
_DEPLOYMENT_STATES: dict[str, State] = {"success": "resolved", "failure": "open", "error": "open"}
_ALERT_STATES: dict[str, State] = {
    "open": "open",
    "fixed": "resolved",
    "dismissed": "resolved",
    "auto_dismissed": "resolved",
}
# An advisory rates a flaw and not an outage, so none is worth waking for.
_ADVISORY_SEVERITIES = {"low": Severity.LOW, "high": Severity.HIGH, "critical": Severity.HIGH}
_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")


def translate(post: Post) -> list[Message]:
    body = post.fields(json_in="payload")
    if not (event := _short(post.headers, "x-github-event")):
        raise BadInput("the header `X-GitHub-Event` is missing")
    repository = _short(body["repository"], "full_name") or _short(body["organization"], "login") or "GitHub"
    if event == "ping":
        return [trial(Message(f"The webhook of {repository} works."), post.nonce)]
    message = _EVENTS[event](body, repository) if event in _EVENTS else None
    message = message or _activity(event, body, repository)
    labels = kept_labels({"repository": _short(body["repository"], "full_name"), "event": event} | message.labels)
    return [replace(message, labels=labels, id=_short(post.headers, "x-github-delivery") or None)]


def signature(post: Post) -> tuple[bytes, str]:
    return post.body, post.headers.text("x-hub-signature-256").removeprefix("sha256=")


def _workflow_run(body: Fields, repository: str) -> Message:
    run = body["workflow_run"]
    url, outcome = link(run.text("html_url")), _short(run, "conclusion", "status")
    # A fork that has been deleted is null.
    if "head_repository" in run and _short(run["head_repository"], "full_name") != repository:
        return for_the_digest(f"{repository}: a run for a fork: {_spoken(outcome)}", url)
    # A run's own name may be made from the title of whatever started it.
    workflow, branch = _short(body["workflow"], "name") or _short(run, "name"), _short(run, "head_branch")
    labels = {"workflow": workflow, "branch": branch}
    if outcome not in _RUN_ENDINGS or body.text("action") != "completed":
        return replace(for_the_digest(f"{repository}: {workflow} on {branch}: {_spoken(outcome)}", url), labels=labels)
    # Runs count in the order in which they began, so a slow run of an old commit cannot undo a newer one.
    began, attempt = run.time("created_at"), min(abs(run.number("run_attempt") or 0), 999)
    identity = repository, workflow, run.text("workflow_id"), run.text("head_branch")
    return Message(
        text=f"{workflow} {_RUN_ENDINGS[outcome]} on {branch} in {repository}\n{_subject(run['head_commit'])}".strip(),
        url=url,
        labels=labels,
        evidence=Evidence(
            anomaly_id=incident_name(repository.rpartition("/")[2], workflow, branch, identity=identity),
            state="resolved" if outcome == "success" else "open",
            observed_at=began and began + timedelta(milliseconds=attempt),
            evidence={},
        ),
    )


def _deployment_status(body: Fields, repository: str) -> Message:
    status = body["deployment_status"]
    outcome, place = _short(status, "state"), _short(status, "environment") or _short(body["deployment"], "environment")
    url = link(status.text("log_url"), status.text("target_url"), body["repository"].text("html_url"))
    if (state := _DEPLOYMENT_STATES.get(outcome)) is None:
        return for_the_digest(f"{repository}: a deployment to {place}: {_spoken(outcome)}", url)
    ending = "failed" if state == "open" else "succeeded"
    name = incident_name(repository.rpartition("/")[2], "deploy", place, identity=(repository, place))
    return Message(
        text=f"The deployment of {repository} to {place} {ending}\n{_short(status, 'description')}".strip(),
        url=url,
        labels={"environment": place},
        evidence=Evidence(name, state, status.time("created_at"), {}),
    )


def _dependabot_alert(body: Fields, repository: str) -> Message | None:
    alert = body["alert"]
    if (state := _ALERT_STATES.get(alert.text("state"))) is None:
        return None
    advisory, package = alert["security_advisory"], _short(alert["dependency"]["package"], "name")
    rating, patched = _short(advisory, "severity"), alert["security_vulnerability"]["first_patched_version"]
    if state == "open":
        text = f"{package} in {repository} has a flaw rated {rating}: {_short(advisory, 'summary')}"
        text += f"\nFixed in {_short(patched, 'identifier')}" if patched else ""
    else:
        text = f"The alert on {package} in {repository} is {_spoken(alert.text('state'))}"
    name = incident_name(repository.rpartition("/")[2], package, identity=(repository, alert.text("number")))
    return Message(
        text=text,
        url=link(alert.text("html_url")),
        labels={"package": package},
        severity=_ADVISORY_SEVERITIES.get(rating, Severity.NORMAL),
        evidence=Evidence(name, state, alert.time("updated_at"), {}),
    )


def _secret_scanning_alert(body: Fields, repository: str) -> Message:
    alert = body["alert"]
    secret = _short(alert, "secret_type_display_name", "secret_type") or "of unknown kind"
    resolved = (alert.text("state") or body.text("action")) == "resolved"
    news = f"is closed: {_spoken(_short(alert, 'resolution') or 'resolved')}" if resolved else "was found"
    name = incident_name(repository.rpartition("/")[2], "secret", identity=(repository, alert.text("number")))
    return Message(
        text=f"A leaked secret in {repository} ({secret}) {news}",
        url=link(alert.text("html_url")),
        severity=Severity.HIGH,
        evidence=Evidence(name, "resolved" if resolved else "open", alert.time("updated_at"), {}),
    )


def _page_build(body: Fields, repository: str) -> Message | None:
    build = body["build"]
    if (outcome := build.text("status")) not in ("built", "errored"):
        return None
    ending = "passed" if outcome == "built" else "failed"
    name = incident_name(repository.rpartition("/")[2], "pages", identity=repository)
    return Message(
        text=f"The Pages build of {repository} {ending}\n{_short(build['error'], 'message')}".strip(),
        url=link(body["repository"].text("html_url")),
        evidence=Evidence(name, "resolved" if outcome == "built" else "open", build.time("created_at"), {}),
    )


def _step(event: str, noun: str) -> Callable[[Fields, str], Message]:
    """A job, a check or a commit status. It does not say whether it ran for a fork, so it moves no incident."""

    def translate_step(body: Fields, repository: str) -> Message:
        step = body[event] or body
        name = one_line(step.text("context") or body[event].text("name") or step["app"].text("name"), 60)
        outcome = _short(step, "conclusion", "state", "status")
        what = " ".join(filter(None, [noun, name, _RUN_ENDINGS.get(outcome) or _spoken(outcome)]))
        failed = (each.text("name") for each in step.each("steps") if each.text("conclusion") == "failure")
        details = {"in": step.text("workflow_name"), "at": next(failed, "")}
        where = "".join(f" {word} {one_line(value, 60)}" for word, value in details.items() if value)
        return for_the_digest(f"{repository}: {what}{where}", link(step.text("html_url"), step.text("target_url")))

    return translate_step


def _push(body: Fields, repository: str) -> Message:
    ref = _short(body, "ref").removeprefix("refs/heads/").replace("refs/tags/", "the tag ", 1)
    commits = len(body.each("commits"))
    if body.text("deleted") == "True":
        did = f"deleted {ref}"
    else:
        did = f"pushed {plural(commits, 'commit')} to {ref}" if commits else f"pushed {ref}"
    text = f"{repository}: {_short(body['sender'], 'login') or 'someone'} {did}"
    return for_the_digest(": ".join(filter(None, [text, _subject(body["head_commit"])])), link(body.text("compare")))


_EVENTS: dict[str, Callable[[Fields, str], Message | None]] = {
    "workflow_run": _workflow_run,
    "deployment_status": _deployment_status,
    "dependabot_alert": _dependabot_alert,
    "secret_scanning_alert": _secret_scanning_alert,
    "page_build": _page_build,
    "workflow_job": _step("workflow_job", "job"),
    "check_run": _step("check_run", "check"),
    "check_suite": _step("check_suite", "checks of"),
    "status": _step("status", "check"),
    "push": _push,
}


def _activity(event: str, body: Fields, repository: str) -> Message:
    """Any event, known or not: what happened, to what, and who did it."""
    thread = body["pull_request"] or body["issue"] or body["discussion"]
    title = _short(thread, "title") if thread.text("author_association") in _INSIDERS else ""
    number, sender = thread.number("number"), _short(body["sender"], "login")
    action = _short(body, "action")
    if action == "closed" and thread.text("merged") == "True":
        action = "merged"
    elif action == "submitted" and event == "pull_request_review":
        action = _short(body["review"], "state") or action
    what = " ".join(filter(None, [_spoken(event), _spoken(action), sender and f"by {sender}"]))
    rule = body["alert"]["rule"]  # Of code scanning.
    flaw = ", rated ".join(
        filter(None, [_short(rule, "description"), _short(rule, "security_severity_level", "severity")])
    )
    ref = _short(body, "ref") if event in ("create", "delete") else ""
    subject = f"#{number} {title}".strip() if number else _short(body["release"], "tag_name") or flaw or ref
    pages = (body["comment"], body["review"], body[event], body["alert"], thread, body["repository"])
    text = ": ".join(filter(None, [repository, what, subject]))
    return for_the_digest(text, link(*(page.text("html_url") for page in pages)))


def _short(fields: Fields, *names: str) -> str:
    return one_line(fields.text(*names), 200)


def _subject(commit: Fields) -> str:
    return one_line(commit.text("message").partition("\n")[0], 100)


def _spoken(word: str) -> str:
    return word.replace("_", " ")
