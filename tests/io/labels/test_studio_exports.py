"""The exports are written as labelstud.io/guide/export describes them, and as its converter lays them out."""

import csv
import json

import pytest

from ecb_dask.errors import InputError, InputWarning
from ecb_dask.io.labels.tables import read_table

FORMS = ["json", "min", "csv"]


def answer(*choices, name="label", **more):
    result = {"from_name": name, "to_name": "text", "type": "choices", "value": {"choices": list(choices)}}
    return {"id": 50, "result": [result] if choices else [], "was_cancelled": False, **more}


def task(row, *annotations, **data):
    data = {"row": row, "id": f"{900 + row}", "data_id": f"{900 + row}", "text": 'a,\n"b"'} | data
    data = {key: cell for key, cell in data.items() if cell is not None}
    guesses = {"predictions": [answer("guess")], "drafts": [answer("draft")]}
    return {"id": row + 1, "data": data, "annotations": list(annotations), **guesses}


def flat(tasks, form):
    for own in tasks:
        for annotation in own["annotations"] or [{"id": None, "result": []}]:
            if annotation.get("was_cancelled"):
                continue
            number = {"id": own["id"]}
            record = own["data"] | number if form == "min" else number | own["data"]
            for result in annotation["result"]:
                choices = result["value"].get("choices", [])
                other = result["value"] if choices else [result["value"]]
                other = other if form == "min" else json.dumps(other)
                record[result["from_name"]] = choices[0] if len(choices) == 1 else other
            yield record | {"annotator": 1, "annotation_id": annotation["id"], "lead_time": 2.5}


@pytest.fixture
def read(tmp_path):
    def export_and_read(form, *tasks, id_name="id", **options):
        path = tmp_path / ("project.csv" if form == "csv" else "project.json")
        records = list(tasks if form == "json" else flat(tasks, form))
        with path.open("w", newline="") as file:
            if form == "csv":
                names = sorted({key for record in records for key in record})
                writer = csv.DictWriter(file, names, quoting=csv.QUOTE_NONNUMERIC)
                writer.writeheader()
                writer.writerows(records)
            else:
                json.dump(records, file, indent=2)
        return read_table(str(path), 20, id_name, **options)

    return export_and_read


def pairs(table):
    return dict(zip(table.keys.tolist(), table.values, strict=True))


@pytest.mark.parametrize("form", FORMS)
def test_only_submitted_annotations_are_labels(read, form):
    tasks = [
        task(3, answer("cat"), answer("cat"), audit="first"),
        task(4, answer("dog", was_cancelled=True), audit="second"),
        task(5, label="imported", audit="third"),
        task(6, answer(), audit="fourth"),
        task(7, answer("cat", was_cancelled=True), answer("dog"), audit="fifth"),
    ]
    table = read(form, *tasks)
    assert pairs(table) == {"903": "cat", "907": "dog"}
    assert table.audit.tolist() == ["first", "fifth"]
    assert pairs(read(form, *tasks, id_name=None)) == {3: "cat", 7: "dog"}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("annotations", [[answer("cat", "dog")], [answer("dog"), answer("cat")]])
def test_several_labels_are_refused(read, form, annotations):
    with pytest.raises(InputError, match="row 3 has the labels 'cat', 'dog'; several labels a row"):
        read(form, task(2, answer("cat")), task(3, *annotations))


@pytest.mark.parametrize("form", FORMS)
def test_a_tasks_number_is_never_the_datas_id(read, form):
    assert pairs(read(form, task(3, answer("1"), id=None, data_id=None))) == {3: 1}


def test_tasks_with_only_an_id(read):
    own = task(3, answer("cat"), data_id=None)
    del own["data"]["row"]
    assert pairs(read("json", own)) == {"903": "cat"}
    with pytest.raises(InputError, match="Label Studio's own"):
        read("csv", own)
    with pytest.raises(InputError, match="not as JSON-MIN"):
        read("min", own)


@pytest.mark.parametrize("form", FORMS)
def test_the_question_is_picked_by_name(read, form):
    both = {"id": 1, "result": answer("cat", name="Kind")["result"] + answer("glad", name="mood")["result"]}
    with pytest.raises(InputError, match=r"'Kind'.*--label-column"):
        read(form, task(3, both))
    assert pairs(read(form, task(3, both), label_column="kind")) == {"903": "cat"}


def test_the_only_question_beats_a_label_in_the_data(read):
    assert pairs(read("json", task(3, answer("cat", name="kind"), label="imported"))) == {"903": "cat"}


@pytest.mark.parametrize("form", FORMS)
def test_regions_are_refused(read, form):
    span = {"from_name": "label", "type": "labels", "value": {"start": 0, "end": 2, "labels": ["cat"]}}
    with pytest.raises(InputError, match="<Choices>"):
        read(form, task(3, {"id": 1, "result": [span]}))


def test_tasks_that_nobody_labelled(read):
    with pytest.warns(InputWarning, match="a prediction is no label"):
        assert pairs(read("json", task(3))) == {}


def test_plain_json_lines(tmp_path):
    path = tmp_path / "labels.jsonl"
    path.write_text(
        f'{{"id": {2**62 + 1}, "label": "cat", "data": {{}}}}\n\n{{"id": "007", "label": ["dog"]}}\n'
        '{"id": 3, "label": []}\n{"id": 4, "label": null}\n{"id": 5}\n'
    )
    table = read_table(str(path), 20, "id")
    assert (pairs(table), table.lines.tolist()) == ({str(2**62 + 1): "cat", "007": "dog"}, [1, 3])
    path.write_text('{"row": 1, "label": ["cat", "dog"]}')
    with pytest.raises(InputError, match="several labels a row"):
        read_table(str(path), 20)
