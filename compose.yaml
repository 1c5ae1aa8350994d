# docs/container.md explains this file.
services:
  hushgate:
    build: .
    image: hushgate
    pull_policy: build
    restart: unless-stopped
    # Reaps what workers leave behind.
    init: true
    stop_grace_period: 30s
    ports:
      # Plain HTTP, so only for this host and its reverse proxy.
      - 127.0.0.1:8470:8470
    volumes:
      - data:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true

volumes:
  data:
