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


def tiny_text(data, task):
    values = {"task": task, "data": str(data), "size": [32, 16], "steps": 4, "batch_size": 4, "log_every": 1}
    values |= {"precision": "float32", "discriminator_width": 2}
    if task == "text_to_pose":
        return values | {"network": {"text_width": 16, "width": 4}, "validation": {"pairs": 8}}
    validation = tiny_values(data)["validation"] | {"kid_network": None}
    return values | {"network": {"text_width": 8, "widths": [4, 6, 8], "residuals": 1}, "validation": validation}


def run_task(values, context):
    from posesweep.experiments.spec import parse_spec
    from posesweep.platform.tasks import load_task

    spec = parse_spec(values)
    load_task(spec.task).run(spec.config, context)
    return context
