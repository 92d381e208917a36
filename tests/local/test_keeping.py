import copy
import json
import pickle
import zipfile
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from lookalike import Model, Peers
from lookalike.errors import InvalidInputError, NotFoundError, StorageError
from lookalike.peers import synthetic_panel
from tests.bars import STATES, bars
from tests.local.format_1.write import answers

FORMAT_1 = Path(__file__).parent / "format_1"
PEERS = {"features": ["size", "value"], "returns": "return", "returns_timing": "trailing", "k": 3}


@pytest.fixture(params=["pickle", "deepcopy", "save"])
def again(request, tmp_path):
    def saved(kept):
        kept.save(tmp_path / "kept")
        return type(kept).load(tmp_path / "kept")

    ways = {"pickle": lambda kept: pickle.loads(pickle.dumps(kept)), "deepcopy": copy.deepcopy}
    return ways.get(request.param, saved)


def test_a_model_comes_back_as_it_was(again):
    model = Model(**STATES, window="1y").fit(bars().head(650), time="Date")
    model.refit(cutoff="2016-09-01").append(bars().tail(50))
    twin = again(model)
    assert twin.spec == model.spec
    assert twin.spec.model_fields_set == model.spec.model_fields_set
    assert_frame_equal(twin.predict(as_of="2016-08-01"), model.predict(as_of="2016-08-01"))
    assert_frame_equal(twin.rows(), model.rows())
    rows = model.summary.rows
    assert (twin.summary.rows, twin.refit(k=3).summary.rows) == (rows, 700)
    assert (model.spec.k, model.summary.rows) == (7, rows)


def test_peers_come_back_as_they_were(again):
    peers = Peers(**PEERS, output="records").fit(
        synthetic_panel(20, 70), time="time", entity="entity"
    )
    assert again(peers).estimates() == peers.estimates()


def test_so_does_what_was_never_fitted(again):
    for unfitted in (Model(**STATES), Peers(**PEERS)):
        assert again(unfitted).spec == unfitted.spec
    with pytest.raises(NotFoundError):
        again(Model(**STATES)).predict()


@pytest.fixture
def file(tmp_path):
    Model(**STATES, features=["return_5"]).fit(bars(100), time="Date").save(tmp_path / "model")
    return tmp_path / "model"


def test_a_damaged_file_is_refused_or_opens_whole(file):
    content, expected = file.read_bytes(), Model.load(file).predict()
    places = [*range(0, len(content), 53), *range(len(content) - 140, len(content))]
    cut = [content[:size] for size in (0, 100, len(content) - 1)]
    flipped = [content[:at] + bytes([content[at] ^ 255]) + content[at + 1 :] for at in places]
    refused = 0
    for damaged in (*cut, *flipped, pickle.dumps(STATES)):
        file.write_bytes(damaged)
        try:
            assert_frame_equal(Model.load(file).predict(), expected)
        except InvalidInputError:
            refused += 1
    assert refused > len(places) / 2


def test_another_kind_or_a_later_format_is_named(file):
    with pytest.raises(InvalidInputError, match=r"open it with Model\.load"):
        Peers.load(file)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": 99}))
    with pytest.raises(InvalidInputError, match=r"format 99.*upgrade"):
        Model.load(file)


def test_a_saved_model_keeps_the_default_features_of_its_day(tmp_path, monkeypatch):
    model = Model(states={"price": "Close"}, horizon=5, k=7).fit(bars())
    model.save(tmp_path / "kept")
    monkeypatch.setattr("lookalike.features.states.default_features", lambda *_, **__: ["return_2"])
    assert Model(**dict(model.spec)).fit(bars()).summary.features == ["return_2"]
    assert_frame_equal(Model.load(tmp_path / "kept").predict(), model.predict())


@pytest.mark.parametrize("name", ["plain", "calibrated", "peers"])
def test_the_files_of_format_1_open_with_their_answers(name):
    """They stay for good: a new format, or a changed default, must not change what they give."""
    expected = json.loads((FORMAT_1 / "answers.json").read_text("utf-8"))[name]
    kept = (Peers if name == "peers" else Model).load(FORMAT_1 / f"{name}.lookalike")
    for found, written in zip(answers(kept), expected, strict=True):
        assert found == pytest.approx(written, rel=1e-9)


def test_a_failed_save_leaves_the_old_file(file, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = file.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        Model(**STATES).save(file)
    assert (list(file.parent.iterdir()), file.read_bytes()) == ([file], before)
