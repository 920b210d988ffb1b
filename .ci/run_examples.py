"""Run the Python examples in Markdown files. The blocks of one file share their names."""

import re
import sys
from pathlib import Path

for path in map(Path, sys.argv[1:]):
    blocks = re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    exec(compile("\n".join(blocks), path.name, "exec"), {})
    print(f"{path.name}: {len(blocks)} examples ran")
