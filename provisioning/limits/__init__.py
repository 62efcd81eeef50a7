"""The watchdog, which keeps members and sandboxes within their limits."""
