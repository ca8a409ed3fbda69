"""Runs every block of commands, Python and YAML in the manual, but for the guides: see test_guides.py.

Each block starts in an empty folder. An input is made when a command first names it, and a table that
`ecb suggest` writes is filled in, as a reader would. All inputs have the same easy classes.
"""

import csv
import re
import shlex
import subprocess
import tomllib
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import anndata
import dask
import numpy as np
import pandas as pd
import pytest
import yaml
import zarr
from distributed import LocalCluster, Security
from PIL import Image

import ecb_dask
from benchmarks.__main__ import parser as benchmark_parser
from ecb_dask.cli import label, main
from ecb_dask.cli.main import COMMANDS
from ecb_dask.cluster.configs import read_cluster_file
from ecb_dask.cluster.queues import import_jobqueue
from ecb_dask.labelling.page import Page

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(\w+)\n(.*?)```", re.DOTALL)

N_ROWS, N_TEXTS, N_PHOTOS = 120, 60, 18
CLASSES = np.array(["fraud", "mono", "water"])
CODES = np.arange(N_ROWS) % 3
TRUTH, IDS = CLASSES[CODES], [f"r{row}" for row in range(N_ROWS)]
X = (np.random.default_rng(0).normal(size=(N_ROWS, 4)) + 8 * np.eye(4)[CODES]).astype("f4")
SUBJECTS = ["stolen card fraud", "monocyte blood cells", "river water"]
TEXTS = [f"Note {row} is about {SUBJECTS[code]}." for row, code in enumerate(CODES)]
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(id=IDS)
FEW = np.where(np.arange(N_ROWS) < 12, TRUTH, "")
DONORS = np.where(np.arange(N_ROWS) % 2, "ann", "bo")


def labels(rows, **columns):
    table = pd.DataFrame({"row": rows, **dict.fromkeys(columns or ["label"], TRUTH[rows])})
    return lambda path: table.to_csv(path, index=False)


def write_cells(path):
    obs = pd.DataFrame({"cell_type": FEW, "donor": DONORS}, IDS)
    anndata.AnnData(X, obs, obsm={"X_pca": X}).write_h5ad(path)


def write_photos(path):
    Path(path).mkdir()
    for row in range(N_PHOTOS):
        shape = (Image.linear_gradient, Image.radial_gradient, lambda _: Image.effect_noise((256, 256), 60))
        shape[CODES[row]]("L").rotate(row).save(f"{path}/{row:02}.png")


def write_run(path):
    for name in ("vectors.parquet", "labels.csv"):
        INPUTS[name](name)
    assert main(["fit", "vectors.parquet", "--labels", "labels.csv", "--out", path, "--quiet"]) == 0


INPUTS = {
    "data.csv": lambda path: TABLE.assign(donor=DONORS).to_csv(path, index=False),
    "new.zarr": lambda path: zarr.create_array(path, data=X + np.float32(0.01)),
    "data.zarr": lambda path: zarr.create_array(path, data=X),
    "cells.h5ad": write_cells,
    "atlas.h5ad": write_cells,
    "messages.csv": lambda path: pd.DataFrame({"id": IDS, "text": TEXTS, "llm": TRUTH, "rule_1": FEW})[
        :N_TEXTS
    ].to_csv(path, index=False),
    "vectors.parquet": lambda path: pd.DataFrame({"id": IDS, "text": TEXTS, "v": list(X)}).to_parquet(path),
    "january.csv": lambda path: (
        TABLE.rename(columns={"id": "key"}).assign(kind=FEW)[:50].to_csv(path, index=False)
    ),
    "february.csv": lambda path: (
        TABLE.rename(columns={"id": "key"}).assign(kind="")[50:].to_csv(path, index=False)
    ),
    "photos/": write_photos,
    "names.txt": lambda path: Path(path).write_text("".join(map("{}: {}\n".format, CLASSES, SUBJECTS))),
    "labels.csv": labels(np.arange(12)),
    "checked.csv": labels(np.arange(12)),
    "corrections.csv": labels(np.arange(12, 15)),
    "truth.csv": labels(np.arange(20, 40)),
    "found.csv": labels(np.arange(0, 12, 3)),
    "crowd.csv": labels(np.arange(30, 60), ann=True, bo=True),
    "run": write_run,
}


def make_inputs(words):
    for before, word in pairwise(["", *words]):
        name = word.partition(":")[0]
        if name in INPUTS and before != "--out" and not Path(name).exists():
            INPUTS[name](name)


def fill_in(path):
    with open(path, encoding="utf-8-sig") as file:
        lines = [line | {"label": TRUTH[int(line["row"])]} for line in csv.DictReader(file)]
    pd.DataFrame(lines).to_csv(path, index=False)


class Shell:
    """Does what a line of the manual says. Each method has the name of the program that it stands for."""

    def __init__(self, stack, capsys):
        self.stack, self.capsys = stack, capsys

    def run(self, line):
        for command in line.split(" && "):
            command, _, redirected = command.partition(" > ")
            program, *words = shlex.split(command, comments=True)
            self.capsys.readouterr()
            getattr(self, {".": "source", "python3": "python"}.get(program, program))(*words)
            if redirected:
                Path(redirected).write_text(self.capsys.readouterr().out)

    def ecb(self, command, *words):
        # A folder stands in for the bucket, and free ports on loopback for the manual's.
        words = [word.removeprefix("s3://bucket/") for word in words]
        flags = dict(pairwise(words))
        if "--port" in flags:
            words[words.index("--port") + 1] = "0"
        if "--scheduler" in flags:
            words[words.index("--scheduler") + 1] = self.start_tls_cluster()
        make_inputs(words)
        assert main([command, *words]) == 0
        if (out := flags.get("--out")) is None or "--dry-run" in words:
            return
        assert Path(out).exists()
        if command == "suggest" and out.endswith(".csv"):
            fill_in(out)
        if command in ("fit", "predict"):
            result = zarr.open_group(f"{out}/predictions.zarr" if command == "fit" else out, mode="r")
            answers = np.array(result.attrs["classes"])[result["label"][:]]
            assert np.mean(answers == TRUTH[: len(answers)]) > 0.9

    def start_tls_cluster(self):
        """It admits only the key that the manual made. The command must find that through the variables."""
        files = {f"tls_{role}_cert": "tls.crt" for role in ("scheduler", "worker")}
        files |= {f"tls_{role}_key": "tls.key" for role in ("scheduler", "worker")}
        security = Security(tls_ca_file="tls.crt", require_encryption=True, **files)
        where = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tls"}
        cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, security=security, **where)
        return self.stack.enter_context(cluster).scheduler_address

    def export(self, assignment):
        name, value = assignment.removeprefix("DASK_").split("=")
        key = name.lower().replace("__", ".")  # as Dask reads it on starting
        self.stack.enter_context(dask.config.set({key: value}))

    def openssl(self, *words):
        subprocess.run(["openssl", *words], check=True, capture_output=True)

    def sbatch(self, *words):
        """The scripts hand their arguments to `ecb fit`. tests/cluster/test_slurm.py runs them on Slurm."""
        script, *arguments = (word for word in words if not word.startswith("--partition"))
        assert Path(script).read_text() == (ROOT / "pipelines" / script).read_text()
        self.ecb("fit", *arguments)

    def kubectl(self, *words):
        """There is no Kubernetes here, so only what it names is checked."""
        manifest = yaml.safe_load(Path("kubernetes.yaml").read_text())
        assert all(Path(word).exists() for word in words if word.endswith((".yaml", ".key", ".crt")))
        if words[0] == "create":
            assert f"secretName: {words[3]}" in yaml.safe_dump(manifest)
        if words[0] == "port-forward":
            assert words[1] == f"service/{manifest['metadata']['name']}-scheduler"

    def pip(self, _, target):
        """tests/test_install.py installs the package."""
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        assert set(re.findall(r"\w+", target)) <= set(extras)

    def make(self, *targets):
        subprocess.run(["make", "--dry-run", *targets], cwd=ROOT, check=True, capture_output=True)

    def python(self, _, module, *words):
        """The benchmarks and the studies need data sets, and have tests of their own."""
        if module == "benchmarks" and words:
            benchmark_parser(words[0]).parse_args(words[1:])
        else:
            import_module(module)

    def ssh(self, *_):
        """These need other machines, or only wait."""

    source = tail = ssh


@pytest.fixture
def pages(monkeypatch):
    """`ecb label` serves until Ctrl-C, which here comes once the page has been fetched."""
    opened, start, close = [], Page.__init__, Page.close

    def note(page, *inputs):
        start(page, *inputs)
        opened.append(page)

    def fetch_and_interrupt():
        address = urlsplit(opened[-1].url)
        with closing(HTTPConnection(address.netloc)) as connection:
            connection.request("GET", f"{address.path}?{address.query}")
            assert connection.getresponse().status < 400
        raise KeyboardInterrupt

    monkeypatch.setattr(Page, "__init__", note)
    monkeypatch.setattr(Page, "close", lambda page, wait: close(page))  # leaves no fit running
    event = SimpleNamespace(wait=fetch_and_interrupt)
    monkeypatch.setattr(label, "threading", SimpleNamespace(Event=lambda: event))


def blocks(*languages):
    found = [(page, *match) for page in PAGES for match in BLOCK.findall(page.read_text(encoding="utf-8"))]
    return [
        pytest.param(code, id=f"{page.stem}: {code.splitlines()[0].partition('#')[0].strip()[:60]}")
        for page, language, code in found
        if language in languages
    ]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("pages")
@pytest.mark.parametrize("code", blocks("bash", "sh"))
def test_commands(code, capsys):
    with ExitStack() as stack:
        shell = Shell(stack, capsys)
        for line in filter(None, code.splitlines()):
            shell.run(line)


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("python"))
def test_python(code):
    """The blocks take these names for granted."""
    y, table = np.where(FEW == "", -1, CODES), pd.DataFrame({"llm": CODES, "rules": np.where(CODES, -1, 0)})
    names = {"X": X, "y": y, "truth": CODES, "X_new": X[:5], "table": table}
    if "model =" not in code:
        names["model"] = ecb_dask.ECBClassifier(random_state=0).fit(X, y)
    exec("from ecb_dask import *\n" + code, names)
    assert np.mean(names["model"].predict(np.asarray(names["X"])) == names["truth"]) > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("code", blocks("yaml"))
def test_yaml(code, capsys):
    Path("shown.yaml").write_text(code)
    make_inputs(re.findall(r"\w+\.\w+", code))
    if "type" in yaml.safe_load(code):  # It names a queue and a network that only its site has.
        kind, options = read_cluster_file("shown.yaml")
        import_jobqueue()
        assert set(options) - {"n_workers"} <= set(dask.config.get(f"jobqueue.{kind}"))
    else:
        Shell(ExitStack(), capsys).run("ecb fit --config shown.yaml --workers 0 --out run")


def test_every_block_is_of_a_kind_that_is_run():
    kinds = {language for page in PAGES for language, _ in BLOCK.findall(page.read_text(encoding="utf-8"))}
    assert kinds <= {"bash", "sh", "python", "yaml", "text"}


def test_the_flags_in_the_prose_exist(capsys):
    flags = {}
    for name in COMMANDS:
        with pytest.raises(SystemExit):
            main([name, "--help"])
        flags[name] = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    for page in [*PAGES, *ROOT.glob("docs/guides/*.md")]:
        prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
        for name, rest in re.findall(r"`ecb ([a-z]+)([^`]*)`", prose):
            assert set(re.findall(r"--[a-z-]+", rest)) <= flags[name], (page.name, name, rest)
        for name, rest in re.findall(r"`python -m benchmarks ([a-z-]+)([^`]*)`", prose):
            known = benchmark_parser(name).format_help()
            assert all(flag in known for flag in re.findall(r"--[a-z-]+", rest)), (page.name, name, rest)
