"""Checking that transformers' `Trainer` has the methods through which it is adapted.

An override of a method that is gone would never be called, and a resumed run would then repeat or
lose batches without a word.
"""

import inspect

import transformers

_PARAMETERS = {
    "_get_num_items_in_batch": (),
    "_init_training_state": (),
    "_run_epoch": ("epoch", "steps_in_epoch", "num_update_steps_per_epoch"),
    "_save_checkpoint": (),
    "_set_signature_columns_if_needed": (),
    "evaluation_loop": ("dataloader", "metric_key_prefix"),
    "get_batch_samples": (),
    "get_resumed_dataloader": ("dataloader", "num_batches"),
    "set_initial_training_values": ("args", "dataloader"),
}


def require_hooks() -> None:
    for name, needed in _PARAMETERS.items():
        method = getattr(transformers.Trainer, name, None)
        if method is None or not inspect.signature(method).parameters.keys() >= set(needed):
            raise ImportError(
                f"feedline's Trainer does not work with transformers {transformers.__version__}, "
                f"whose Trainer has no method {name}({', '.join(needed)}). Install "
                "transformers 5.27, or train in a loop of your own with feedline.torch.loader."
            )
