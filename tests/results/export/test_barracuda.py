"""Unity's own importer, Barracuda in package 2.0.1, loads and runs each kind of model as ONNX Runtime does."""

import pytest
import torch
from barracuda import VERSION, assert_runs_in_barracuda
from net_cases import CASES, network, observe, worn_policy

from paceline.config.network import PolicyConfig
from paceline.core.spec import Sensor, Spec
from paceline.nets.normalizer import update_normalizers
from paceline.nets.policy import Policy
from paceline.nets.transfer.mapping import match_specs
from paceline.nets.transfer.networks import transfer
from paceline.results.export.models import export_model


def self_scaling(spec, config):
    """The network of `trainer_type: auto`. One value has never changed, and the others are far from unit scale."""
    torch.manual_seed(0)
    policy = Policy(spec, config.model_copy(update={"trunk": "layer_norm", "any_scale": True}))
    policy.head.weight.data *= 10
    seen = [values if values.dtype != "float32" else 3 * values for values in observe(spec.sensors, 20)]
    for values in seen:
        values[..., 0] = values[..., 0] * (values.ndim > 2)
    update_normalizers(policy, seen)
    return policy


def grown(old):
    spec = Spec((Sensor("vector", (7,)), Sensor("new", (2,))), 3, (4, 2, 2))
    new = Policy(spec, old.config.model_copy(update={"network": old.network.model_copy(update={"hidden_units": 24})}))
    assert transfer(old, new, match_specs(old.spec, spec))
    return new


def test_models_that_hold_every_kind_of_layer_and_action(shared, peer, tmp_path):
    """Each model costs seconds in Mono, so these combine what the long test takes one by one."""
    spec, settings, _ = CASES["everything"]
    automatic = self_scaling(spec, PolicyConfig(network=network(**settings, vis_encode_type="resnet")))
    weakened = export_model(grown(worn_policy("hybrid")), VERSION, noise=0.3)
    models = [export_model(worn_policy("everything"), VERSION), export_model(automatic, VERSION), weakened]
    others = "continuous", "discrete", "nature_cnn", "match3", "fully_connected"
    models += [export_model(worn_policy(case), VERSION) for case in others]
    assert_runs_in_barracuda(shared, peer, tmp_path, models)


@pytest.mark.long
@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_network(shared, peer, tmp_path, case):
    plain = worn_policy(case)
    automatic = self_scaling(plain.spec, plain.config)
    models = [export_model(plain, VERSION), export_model(automatic, VERSION)]
    models += [export_model(automatic, "1.9.1", noise=0.3)] if case in ("continuous", "discrete") else []
    assert_runs_in_barracuda(shared, peer, tmp_path, models)
