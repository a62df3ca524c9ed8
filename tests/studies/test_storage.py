import json
import struct
import zlib

import numpy as np
import pytest

from loocore import OLS, KernelDensity, KernelRegression, Truncated, laws, load_study, loo, simulate
from loocore.studies.storage import describe

# Version 1 of the format. Users have such files: never edit this to make a test pass.
VERSION_1 = {
    "format": "loocore study",
    "version": 1,
    "settings": """{
        "model": {"name": "OLS", "parameters": {"intercept": true}},
        "law": {"name": "GaussianLinear", "parameters": {"slope": 5.0, "intercept": 0.0, "noise": 1.0}},
        "loss": "absolute", "risk": "exact", "seed": "12", "sizes": [10, 20], "replications": 2
    }""",
    "estimates": [[0.908930211575, 0.712879754123], [0.860833085342, 0.842153863043]],
    "risks": [[0.830916742448, 1.095046423815], [0.826682128472, 0.802205140102]],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.npz"


def test_version_1_opens_and_gives_back_its_samples(path):
    np.savez(path, **VERSION_1)
    study = load_study(path)
    assert (study.sizes.tolist(), study.replications, study.seed) == ([10, 20], 2, 12)
    np.testing.assert_array_equal(study.errors, np.subtract(VERSION_1["risks"], VERSION_1["estimates"]))
    assert loo(OLS(), *study.sample(20, 1), loss="absolute").risk == pytest.approx(study.estimates[1, 1])


def test_a_version_1_checkpoint_resumes(path):
    finished = struct.pack("<qq4d", 10, 0, *VERSION_1["estimates"][0], *VERSION_1["risks"][0])
    records = b"".join(
        struct.pack("<QI", len(content), zlib.crc32(content)) + content
        for content in (VERSION_1["settings"].encode(), finished)
    )
    length = 37 + len(records)
    path.write_bytes(b"loocore checkpoint 1\n" + struct.pack("<Qq", length, ~length) + records)
    study = simulate(OLS(), laws.GaussianLinear(5), [10, 20], 2, loss="absolute", checkpoint=path)
    assert study.risks[0].tolist() == VERSION_1["risks"][0]  # kept as stored, with 12 digits
    np.testing.assert_allclose(study.risks[1], VERSION_1["risks"][1], rtol=1e-9)


def test_a_new_file_has_the_fields_of_version_1(path):
    simulate(OLS(), laws.GaussianLinear(5), [10, 20], 2, loss="absolute", rng=12).save(path)
    with np.load(path, allow_pickle=False) as archive:
        assert set(archive) == set(VERSION_1)
        assert json.loads(archive["settings"].item()) == json.loads(VERSION_1["settings"])
        np.testing.assert_allclose(archive["risks"], VERSION_1["risks"], rtol=1e-9)


def test_nested_models_and_vectors_survive(path):
    model = Truncated(KernelRegression((0.5, 1.0), 0.1), 2.0)
    study = simulate(model, laws.GaussianLinear([1, 2]), 10, 3, risk="monte-carlo")
    study.save(path)
    loaded = load_study(str(path))
    assert (loaded.settings, repr(loaded)) == (study.settings, repr(study))
    np.testing.assert_array_equal(loaded.sample(10, 2)[0], study.sample(10, 2)[0])


def test_a_users_function_is_recorded_by_name(path):
    def cubic(y, prediction):
        return abs(y - prediction) ** 3

    simulate(OLS(), laws.GaussianLinear(5), 10, 3, loss=cubic).save(path)
    assert "cubic loss" in repr(load_study(path))
    with pytest.raises(ValueError, match="your own functions"):
        load_study(path).coverage()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "upgrade"),
        ({"format": "other"}, "not a saved study"),
        ({"settings": "{}"}, "damaged"),
        ({"risks": np.ones((2, 3))}, "shape"),
        ({"risks": np.full((2, 2), np.nan)}, "finite"),
        ({"risks": np.full((2, 2), None)}, "pickle"),
    ],
)
def test_other_files_are_refused(path, change, message):
    np.savez(path, **{**VERSION_1, **change})
    with pytest.raises(ValueError, match=message):
        load_study(path)


def test_a_changed_number_is_noticed(path):
    np.savez(path, **VERSION_1)
    path.write_bytes(path.read_bytes().replace(np.float64(VERSION_1["risks"][0][0]).tobytes(), bytes(8)))
    with pytest.raises(ValueError, match="damaged"):
        load_study(path)


def test_a_study_converts_to_a_frame():
    study = simulate(OLS(), laws.GaussianLinear(5), [20, 10], 3, rng=0)
    assert study.to_frame().loc[10, 2].tolist() == [
        study.estimates[1, 2],
        study.risks[1, 2],
        study.errors[1, 2],
    ]


def test_kernel_models_keep_the_settings_of_version_1_unless_they_use_an_option():
    assert describe(KernelDensity(0.5))["parameters"] == {"bandwidth": 0.5}
    assert describe(KernelRegression(0.5))["parameters"] == {
        "bandwidth": 0.5,
        "stabilizer": 0.0,
        "degree": 0,
    }
    assert describe(KernelDensity(0.5, period=2))["parameters"] == {"bandwidth": 0.5, "period": 2.0}
