from pathlib import Path

from ecb_dask.cli import main

REPOSITORY = Path(__file__).parents[2]


def test_a_template_is_printed_as_it_stands(capsys):
    assert main(["template", "slurm.yaml"]) == 0
    assert capsys.readouterr().out == (REPOSITORY / "cluster_configs" / "slurm.yaml").read_text()


def test_the_list_says_what_each_is_for(capsys):
    assert main(["template"]) == 0
    assert "one_node.sbatch     One Slurm job on one node" in capsys.readouterr().out


def test_an_unknown_name_is_told_the_others(capsys):
    assert main(["template", "../pyproject.toml"]) == 2
    assert "choose from kubernetes.yaml, local.yaml" in capsys.readouterr().err


def test_the_batch_scripts_requeue_alike():
    """Slurm runs a copy of a script, so each must hold these lines itself."""
    scripts = [file.read_text() for file in REPOSITORY.glob("pipelines/*.sbatch")]
    assert len(scripts) == 3
    assert len({script.split('"$@" &')[1] for script in scripts}) == 1
