from tests.support.past import past

__all__ = ["past"]
