"""Read-only answers for people: status, traces, the digest's facts, search and the audit."""
