from posesweep.platform.dotted import assign


def tiny_values(data):
    return {
        "data": str(data),
        "size": [32, 16],
        "pose_sigma": 1.5,
        "steps": 6,
        "batch_size": 4,
        "log_every": 2,
        "checkpoint_every": 3,
        "precision": "float32",
        "generator": {"kernels": [5, 3, 3]},
        "discriminator": {"width": 8, "residual_blocks": 1},
        "loss": {"network": "resnet18.a1_in1k", "terms": {"style": {"layer": "layer1"}}},
        "validation": {
            "pairs": 8,
            "distance": {"name": "feature_distance", "network": "resnet18.a1_in1k"},
            "kid_network": "resnet18.a1_in1k",
        },
    }


def config_of(values, **changes):
    """Changes are by dotted key, with __ for the dot."""
    from posesweep.model.training.pose_transfer import PoseTransferConfig

    return PoseTransferConfig.model_validate(assign(values, {k.replace("__", "."): v for k, v in changes.items()}))


def tiny_benchmark(values):
    return {
        "data": values["data"],
        "shares": [60, 100],
        "seeds": [0, 1],
        "backbones": {"small_net": {"name": "resnet18.a1_in1k"}},
        "arms": {"none": {}, "ordinary": {"augment": True}, "dsat": {"generator": {**values, "steps": 2}}},
        "training": {"size": [32, 16], "batch_size": 8, "steps": 3},
    }
