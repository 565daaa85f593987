from pathlib import Path

from setuptools import find_packages, setup

# These live at the top level and install inside the package. The symlinks in tokenflow/
# give a checkout the same shape; naming the folders here keeps builds independent of them.
BEAM_PACKAGES = {"tokenflow.pipelines": "pipelines", "tokenflow.transforms": "transforms"}

setup(
    name="tokenflow",
    version="0.1.0",
    description="Train tokenizers and write token shards on Apache Beam",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10",
    packages=[
        *find_packages(include=["tokenflow*"], exclude=[f"{name}*" for name in BEAM_PACKAGES]),
        *(f"tokenflow.{name}" for name in find_packages(include=["pipelines*", "transforms*"])),
    ],
    package_dir=BEAM_PACKAGES,
    package_data={"": ["py.typed", "*.txt", "*.html", "*.css", "*.js", "*.json"]},
    entry_points={"console_scripts": ["tokenflow = tokenflow.cli.main:program"]},
    # `make test-lowest` checks the lower bounds. A cap marks a library whose private parts we use.
    install_requires=[
        "apache-beam>=2.76,<2.79",
        "backports.zstd>=1; python_version<'3.14'",
        "charset-normalizer>=3.3",
        "datasets>=4.5,<5.3",
        "dill>=0.3.8",
        "filelock>=3.14",
        "fsspec>=2025.3",
        "huggingface-hub>=0.34",
        "isal>=1.6",
        "jinja2>=3.1.6",
        "llvmlite>=0.44,<0.51",
        "markupsafe>=2.1",
        "numba>=0.61,<0.69",
        "numpy>=1.26.4",
        "psutil>=6",
        "pyarrow>=21",
        "pydantic>=2.10",
        "pyyaml>=6.0.1",
        "regex>=2024.11",
        "requests>=2.32.4",
        "sentencepiece>=0.2.2",
        "tokenizers>=0.21",
        "tqdm>=4.66.3",
        "typing-extensions>=4.12.2",
        "wcmatch>=10.1",
        "xxhash>=3.4.1",
    ],
    extras_require={
        "gs": ["gcsfs"],
        "s3": ["s3fs"],
        "dataflow": ["apache-beam[gcp]", "gcsfs"],
        "test-cloud": ["flask", "flask-cors", "gcp-storage-emulator", "moto[s3]"],
        "test": [
            "build>=1.2.1",
            "duckdb>=1.2",
            "hypothesis>=6.130",
            "ipython>=8.18",
            "jedi>=0.19",
            "mypy>=1.15",
            "pip>=23",
            "playwright>=1.50",
            "pytest>=8.3",
            "pytest-xdist>=3.6",
            "ruff>=0.11",
            "tiktoken>=0.12",
            "tokenizers>=0.21,<1",
            "transformers>=4.50",
            "unicodedata2==16.0.0",
            "uv>=0.6",
        ],
        "docs": ["mkdocs>=1.6,<2"],
        "lint": ["mypy", "ruff", "types-PyYAML"],
        "bench": ["gigabpe", "gigatoken", "py-spy", "rustbpe", "tiktoken", "tokenizers<1"],
    },
)
