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
        *find_packages(include=["tokenflow", "tokenflow.*"], exclude=list(BEAM_PACKAGES)),
        *BEAM_PACKAGES,
    ],
    package_dir=BEAM_PACKAGES,
    package_data={"": ["py.typed", "*.txt", "*.html", "*.css", "*.js"]},
    entry_points={"console_scripts": ["tokenflow = tokenflow.cli.main:program"]},
    install_requires=[
        "apache-beam>=2.76",
        "backports.zstd>=1; python_version<'3.14'",
        "datasets>=4",
        "dill",
        "filelock>=3.13",
        "fsspec>=2025.3",
        "huggingface-hub>=0.34",
        "isal>=1.6",
        "jinja2>=3.1",
        "numba>=0.61",
        "numpy>=1.26",
        "psutil>=5.9",
        "pyarrow>=18",
        "pydantic>=2.9",
        "pygal>=3.1",
        "pyyaml>=6",
        "regex>=2024.11",
        "requests>=2.31",
        "sentencepiece>=0.2",
        "tokenizers>=0.21",
        "tqdm>=4.66",
        "typing-extensions>=4.12",
        "xxhash>=3.4",
    ],
    extras_require={
        "gs": ["gcsfs"],
        "s3": ["s3fs"],
        "dataflow": ["apache-beam[gcp]", "gcsfs"],
        "test-cloud": ["flask", "flask-cors", "gcp-storage-emulator", "moto[s3]"],
        "test": [
            "build",
            "hypothesis",
            "ipython",
            "jedi",
            "mypy",
            "pip",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "tiktoken",
            "tokenizers<1",
            "transformers",
            "unicodedata2==16.0.0",
            "uv",
        ],
        "lint": ["mypy", "ruff", "types-PyYAML"],
        "bench": ["gigabpe", "gigatoken", "rustbpe", "tiktoken", "tokenizers<1"],
    },
)
