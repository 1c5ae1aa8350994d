"""What `init`, `service install` and `source add` ask and write."""
