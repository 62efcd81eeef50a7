import time


def until(condition, timeout=60, interval=0.1):
    """Polls `condition` and returns its first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            code = getattr(condition, "__code__", None)
            where = f"{code.co_filename}:{code.co_firstlineno}" if code else condition
            raise AssertionError(f"The condition at {where} was still {result!r} after {timeout} s.")
        time.sleep(interval)
    return result
