import signal


def interrupt_on_stop_signals() -> None:
    """Makes SIGTERM and SIGINT raise KeyboardInterrupt, so that a command cleans up before it ends."""
    # A shell's background job starts with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
