"""Run the tour in a real kernel, and check what its reader would see.

A script, since `make test-notebook` gives it an environment without pytest.
"""

import re
import sys
import tempfile

import nbformat
from nbclient import NotebookClient

# A bar that a worker thread advances, and a job in a forked child of the kernel.
THREAD = """
import threading, time
from tokenflow.console import Progress

progress = Progress("Waiting", 4, "step", quiet=False)
worker = threading.Thread(target=lambda: (time.sleep(0.3), progress.advance(2)))
worker.start()
worker.join()
progress.close()
"""
FORK = """
import multiprocessing

def distinct(text):
    return len(tokenflow.count(tokenflow.Text(text)))

with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply(distinct, ["a b b"]) == 2
"""
QUIET = "_ = tokenflow.count(corpus, quiet=True)"


class Watcher(NotebookClient):
    """Keeps all that was drawn under each cell, since a bar is wiped when its step ends."""

    def process_message(self, message, cell, cell_index):
        if message["msg_type"] == "update_display_data":
            line = message["content"]["transient"]["display_id"]
            assert list(self._display_id_map[line]) == [cell_index], "drawn under another cell"
            cell.metadata.setdefault("drawn", []).append(message["content"]["data"]["text/plain"])
        return super().process_message(message, cell, cell_index)


def check(path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "store it without outputs"
    notebook.cells += map(nbformat.v4.new_code_cell, [THREAD, FORK, QUIET])
    with tempfile.TemporaryDirectory() as folder:
        Watcher(notebook, timeout=600).execute(cwd=folder)  # an error in a cell is raised

    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    results = []
    for cell in cells:
        for output in cell.outputs:
            if output.output_type == "stream":
                assert output.name == "stdout" and "print(" in cell.source, output.text
            elif output.output_type == "execute_result":
                results.append(output.data["text/plain"])
            else:
                assert output.data == {"text/plain": ""}, output.data
        if re.search(r"tokenflow\.(count|encode|compare|run)\(", cell.source):
            has_bar = any("%|" in line for line in cell.metadata.get("drawn", []))
            assert has_bar == (cell.source not in (FORK, QUIET)), cell.source
    assert any(line.startswith("Waiting:  50%|██") for line in cells[-3].metadata.drawn)
    for name in ("Tokenizer", "Manifest", "Shards"):
        assert any(result.lstrip("<").startswith(name) for result in results), (name, results)
    print(f"{path}: {len(cells)} cells ran without an error or a warning.")


if __name__ == "__main__":
    check(sys.argv[1])
