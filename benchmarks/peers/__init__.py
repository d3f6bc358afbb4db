"""threadkeep beside other memory libraries. `docs/benchmarks.md` has the commands and the figures."""

import os
import tempfile
import warnings

# Set before any peer is imported, since some read these only then.
os.environ |= {
    "ANONYMIZED_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "MEM0_DIR": os.path.join(tempfile.gettempdir(), "threadkeep-benchmark-mem0"),  # noqa: PTH118
    "MEM0_TELEMETRY": "False",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
warnings.simplefilter("ignore")
