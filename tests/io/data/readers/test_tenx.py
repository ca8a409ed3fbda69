import gzip
import io

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import scipy.io
import scipy.sparse as sp

from ecb_dask.cli import main
from ecb_dask.errors import InputError
from ecb_dask.io.data.readers import open_data

TRUTH = np.arange(4500) % 3
COUNTS = sp.csr_array(np.random.default_rng(0).poisson(0.1 + 9 * np.eye(7)[TRUTH]))
BARCODES = [f"AC{i}-1" for i in range(len(TRUTH))]
SYMBOLS = ["CD3E", "MS4A1", "LYZ", "TBCE", "TBCE", "XIST", "CD19_TotalSeqB"]
IDS, KINDS = [f"ENSG{i}" for i in range(7)], ["Gene Expression"] * 6 + ["Antibody Capture"]


def write_folder(folder, old=False, prefix=""):
    """Old ones are plain, and here have their entries gene by gene."""
    folder.mkdir()
    ending, text = "" if old else ".gz", io.BytesIO()
    scipy.io.mmwrite(text, sp.csr_array(COUNTS.T) if old else COUNTS.T, comment="metadata_json: {}")
    (folder / f"{prefix}matrix.mtx{ending}").write_bytes(
        text.getvalue() if old else gzip.compress(text.getvalue())
    )
    genes = [IDS, SYMBOLS] if old else [IDS, SYMBOLS, KINDS]
    for name, columns in {"barcodes": [BARCODES], "genes" if old else "features": genes}.items():
        pd.DataFrame(columns).T.to_csv(
            folder / f"{prefix}{name}.tsv{ending}", sep="\t", header=False, index=False
        )
    return sc.read_10x_mtx(folder, prefix=prefix)


def write_h5(path, old=False):
    names = {"genes": IDS, "gene_names": SYMBOLS}
    if not old:
        names = {"features/id": IDS, "features/name": SYMBOLS, "features/feature_type": KINDS}
    with h5py.File(path, "w") as file:
        group = file.create_group("GRCh38" if old else "matrix")
        group.update(
            data=COUNTS.data.astype("i4"), indices=COUNTS.indices, indptr=COUNTS.indptr, shape=COUNTS.T.shape
        )
        group.update({name: np.array(own, "S") for name, own in {"barcodes": BARCODES, **names}.items()})
    return sc.read_10x_h5(path)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(("name", "write"), [("sample", write_folder), ("sample.h5", write_h5)])
def test_counts_are_read_as_scanpy_reads_them(tmp_path, name, write, old):
    expected, found = write(tmp_path / name, old), open_data(tmp_path / name)
    expected.var_names_make_unique()
    np.testing.assert_array_equal(
        found.rows.take("read", np.arange(4500)).compute().toarray(), expected.X.toarray()
    )
    assert list(found.rows.feature_names) == list(expected.var_names)
    assert found.ids.read(4000, 4500).tolist() == BARCODES[4000:]


def test_a_broken_folder_is_refused(tmp_path):
    write_folder(folder := tmp_path / "sample", old=True, prefix="GSM1_")
    matrix = folder / "GSM1_matrix.mtx"
    matrix.write_text("".join(matrix.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="entries that it declares"):
        open_data(matrix).rows.take("read", np.arange(5)).compute()
    (folder / "GSM1_barcodes.tsv").write_text("AC0-1\n")
    with pytest.raises(InputError, match="1 barcodes"):
        open_data(folder)
    (folder / "GSM1_barcodes.tsv").unlink()
    with pytest.raises(InputError, match=r"no .*GSM1_barcodes"):
        open_data(folder)


def test_from_a_folder_to_an_anndata(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected, types = write_folder(tmp_path / "sample"), np.array(["T", "B", "Mono"])[TRUTH]
    pd.DataFrame({"barcode": BARCODES, "label": types})[:30].to_csv("types.csv", index=False)
    assert (
        main(["fit", "sample", "--labels=types.csv", "--out=run", "--workers=0", "--set=n_landmarks=50"]) == 0
    )
    assert main(["export", "run", "--out", "cells.h5ad"]) == 0
    cells = anndata.read_h5ad("cells.h5ad")
    assert cells.to_df().astype(float).equals(expected.to_df().astype(float))
    assert np.mean(cells.obs["ecb_label"] == types) > 0.98
