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
    entry_points={"console_scripts": ["tokenflow = tokenflow.cli.main:main"]},
    install_requires=[
        "apache-beam>=2.76",
        "datasets>=4",
        "filelock>=3.13",
        "fsspec>=2025.3",
        "numba>=0.61",
        "numpy>=1.26",
        "psutil>=5.9",
        "pyarrow>=18",
        "pydantic>=2.9",
        "pyyaml>=6",
        "regex>=2024.11",
        "tqdm>=4.66",
        "xxhash>=3.4",
    ],
    extras_require={
        "test": [
            "build",
            "hypothesis",
            "pytest",
            "pytest-xdist",
            "tiktoken",
            "tokenizers<1",
        ],
        "lint": ["mypy", "ruff", "types-PyYAML"],
        "bench": ["gigabpe", "gigatoken", "rustbpe", "tiktoken", "tokenizers<1"],
    },
)
