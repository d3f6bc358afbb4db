"""The `threadkeep` command, and `python -m threadkeep`."""

import gc
import os
import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"]:
        return _hook()
    from threadkeep import _cli

    return _cli.main()


def _hook() -> None:
    """It runs before every prompt, so it imports no other command, and spends no time on tidying up."""
    gc.disable()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Starting a thread for each core takes longer than the sums.
    try:
        from threadkeep._coding import hook

        hook.main(sys.argv[2:])
        sys.stdout.flush()
    except Exception as error:  # noqa: BLE001 (the agent goes on, whatever happens here)
        print(f"threadkeep hook: {error}", file=sys.stderr)
    finally:
        os._exit(0)


if __name__ == "__main__":
    main()
