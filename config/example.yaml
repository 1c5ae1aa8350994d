# The common keys; docs/configuration.md has them all. Every section is optional.
# ${NAME} reads the environment. Check a file with `hushgate config check`.

# data_dir: /var/lib/hushgate      # default: the platform's state folder
timezone: America/Los_Angeles      # default: the machine's

http:
  listen: 127.0.0.1:8470
  # token: ${HUSHGATE_TOKEN}       # an owner's token besides the one in the data folder

sources:
  ci:
    token: ${CI_TOKEN}             # may only send as "ci" and read its own flows
  smoke-alarm:
    severity: critical             # whatever the sender says
    platforms: [telegram]          # in place of deliver_to

checks:                            # cron jobs that must report in
  backup: {cron: "0 3 * * *", grace_m: 30}
# watchdog_url: ${WATCHDOG_URL}    # pinged while the gateway is healthy, so that its death is noticed

platforms:
  telegram:
    token: ${TELEGRAM_TOKEN}
    owner_id: 1001

deliver_to: [telegram]             # default: the first configured of telegram, discord, slack, ntfy, push, apprise
quiet_hours: 22:00-07:00           # default: none

burst:
  free: 3                          # pings an hour from one source before they gather
  hold_s: 300

digest:
  at: 07:30

latch:
  remind_after: 30m                # then doubling; default: after 15 minutes, an hour, then daily

# With no model, which is the default, the rules judge decides. A model is sent your ordinary messages.
# agent:
  # model: claude-sonnet-4-6       # a pinned id on any OpenAI-compatible server
  # base_url: https://api.anthropic.com/v1/
  # api_key: ${MODEL_KEY}
  # prompts: prompts               # your edits of the policy; `hushgate model prompts DIR` starts the folder
  # daily_tokens: 1000000

heartbeat:
  refresh_ms: 15000
  ttl_ms: 60000                    # the longest that a hung model can hold a message

fallback:
  channel: telegram                # default: the first of deliver_to
