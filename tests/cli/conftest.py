from tests.support.ollama import ollama  # noqa: F401
from tests.support.scripted import scripted  # noqa: F401
