import subprocess
import sys

from tests.support import ROOT


def test_the_readers_import_no_heavy_library_until_a_file_needs_it():
    modules = ", ".join(f"sarcasm_pipeline.data.{name}" for name in ("sources", "tables", "records", "pictures"))
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert {"pyarrow", "openpyxl", "scipy", "sklearn", "pandas", "torch"}.isdisjoint(loaded.stdout.split())
