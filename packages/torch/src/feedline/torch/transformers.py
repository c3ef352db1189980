"""Training transformers' models on datasets: its `Trainer`, and the inputs for packed documents."""

import math
from typing import Any

import transformers
from transformers.trainer_pt_utils import find_batch_size

import torch
from feedline.core import Dataset, PipelineError
from feedline.torch._evaluating import Evaluation
from feedline.torch._hooks import require_hooks
from feedline.torch._isolation import require_isolation
from feedline.torch._model_inputs import InputLoader, ModelInputs
from feedline.torch._padding_free import padding_free
from feedline.torch._resuming import KEY, Resumption, checkpoint_to_resume, saved_state

__all__ = ["Trainer", "padding_free"]

_SAMPLE_RATE = "train_samples_per_second"


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """transformers' `Trainer`, which also takes datasets of batches for training and evaluation.

    The dataset decides the order and the size of the batches, and each rank gets its share. Its
    state is part of every checkpoint, so a resumed run goes on with the next batch and reads no
    earlier one, also on another number of ranks. Batches of packs go through `padding_free`.

    Args:
        *args: As for `transformers.Trainer`.
        **kwargs: Likewise. In place of `data_collator`, use `batch(size, collate_fn=)`.
    """

    gather_function: Any

    def __init__(self, *args: Any, **kwargs: Any):
        require_hooks()
        super().__init__(*args, **kwargs)
        self._has_collator = kwargs.get("data_collator", args[2] if args[2:] else None) is not None
        self._batches: InputLoader | None = None
        self._checkpoint: str | None = None
        self._resumption: Resumption | None = None
        self._before_update: tuple[int, dict[str, Any]] | None = None
        """The step at which the latest update's batches were taken, and the state before them."""
        self._evaluation: Evaluation | None = None

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Dataset):
            return super().get_train_dataloader()
        return self._loader(self.train_dataset)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        datasets: Any = self.eval_dataset
        chosen = datasets[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        if not isinstance(chosen := datasets if chosen is None else chosen, Dataset):
            return super().get_eval_dataloader(eval_dataset)
        return self._loader(chosen)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Dataset):
            return super().get_test_dataloader(test_dataset)
        return self._loader(test_dataset)

    def _loader(self, dataset: Dataset) -> InputLoader:
        self._set_signature_columns_if_needed()
        names = self._signature_columns if self.args.remove_unused_columns else None
        is_encoder_decoder = getattr(getattr(self.model, "config", None), "is_encoder_decoder", 0)
        to_inputs = ModelInputs(names, bool(is_encoder_decoder))
        loader = InputLoader(dataset, self.args.device, to_inputs, self._check_isolation)
        if not loader.gives_batches:
            raise PipelineError(
                "the Trainer takes a dataset of batches, and per_device_train_batch_size does not "
                "apply. End it with batch(), padded_batch() or batch_by_length()."
            )
        if self._has_collator:
            raise PipelineError(
                "data_collator would not run, since the dataset makes the batches. Pass it as "
                "batch(size, collate_fn=) instead."
            )
        if (ranks_per_model := self._ranks_per_model()) > 1 and loader.is_sharded_here:
            raise PipelineError(
                f"the {ranks_per_model} ranks that share a model must read the same rows. Call "
                "shard() yourself, with the number of models and the number of this one."
            )
        return loader

    def _check_isolation(self, to_inputs: ModelInputs) -> None:
        # A model whose weights are spread over the ranks cannot run outside of the loop.
        is_spread = self.is_fsdp_enabled or self.is_deepspeed_enabled
        if not (is_spread or self.is_distributed_loading_by_transformers):
            require_isolation(self.model, to_inputs)

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        if resume_from_checkpoint is True:
            resume_from_checkpoint = checkpoint_to_resume(self.args.output_dir)
        self._checkpoint, self._before_update = resume_from_checkpoint, None
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        values = super().set_initial_training_values(args, dataloader)
        self._batches = dataloader if isinstance(dataloader, InputLoader) else None
        self._resumption, accumulation = None, args.gradient_accumulation_steps
        if self._batches is not None and self._checkpoint and not args.ignore_data_skip:
            self._resumption = Resumption.load(
                self._checkpoint, dataloader, args.world_size, accumulation
            )
        if (resumed := self._resumption) is None:
            return values
        epochs, per_epoch, *others, max_steps = values
        if resumed.batches is not None:
            # The updates so far may have been larger or smaller than those to come.
            at_epoch_end = resumed.global_step + resumed.updates_left_in_epoch(accumulation)
            if args.max_steps > 0:
                later_epochs = max(math.ceil((max_steps - at_epoch_end) / per_epoch), 0)
                epochs = resumed.epoch + 1 + later_epochs
            else:
                max_steps += at_epoch_end - (resumed.epoch + 1) * per_epoch
        if resumed.global_step >= max_steps:
            epochs = resumed.epoch
        return epochs, per_epoch, *others, max_steps

    def _init_training_state(self, *args: Any, **kwargs: Any) -> Any:
        place = super()._init_training_state(*args, **kwargs)
        resumed = self._resumption
        return place if resumed is None else (resumed.epoch, resumed.batches_done)

    def _run_epoch(self, **kwargs: Any) -> Any:
        resumed = self._resumption
        if resumed and resumed.batches is not None and resumed.epoch == kwargs["epoch"]:
            updates = math.ceil(resumed.batches / self.args.gradient_accumulation_steps)
            kwargs |= {"steps_in_epoch": resumed.batches, "num_update_steps_per_epoch": updates}
        return super()._run_epoch(**kwargs)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, InputLoader):
            return super().get_resumed_dataloader(dataloader, num_batches)
        if self._resumption is None:  # The checkpoint is from a run on other kinds of data.
            dataloader.set_epoch(int(self.state.epoch or 0))
            dataloader.seek(num_batches)
        return dataloader

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        may_save = self.args.save_strategy != "no" or self.args.enable_jit_checkpoint
        before = self._data_state() if may_save else None
        batches, *others = super().get_batch_samples(*args, **kwargs)
        self._before_update = (self.state.global_step, before) if before and batches else None
        return batches, *others

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        step, state = self._before_update or (None, None)
        # A signal or a callback may ask for a checkpoint before the weights have seen the batches.
        if step != self.state.global_step:
            state = self._data_state()
        if state is not None:
            self.state.stateful_callbacks[KEY] = state
        super()._save_checkpoint(*args, **kwargs)

    def _data_state(self) -> dict[str, Any] | None:
        if self._batches is None:
            return None
        return saved_state(self._batches, self.args.world_size, self._resumption)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if self._batches is not None and logs.get("train_runtime") and _SAMPLE_RATE in logs:
            logs[_SAMPLE_RATE] = round(self._rows_of(self._batches) / logs["train_runtime"], 3)
        super().log(logs, *args, **kwargs)

    def _rows_of(self, loader: InputLoader) -> int:
        """Return how many rows or packs it has given on all ranks."""
        own = torch.tensor([loader.rows], device=self.args.device)
        return int(self.accelerator.gather(own).sum()) // self._ranks_per_model()

    def _ranks_per_model(self) -> int:
        return int(self.get_tp_size() * self.get_cp_size() * self.get_sp_size())

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, InputLoader):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        evaluation = self._evaluation = Evaluation(self.accelerator, dataloader.is_sharded_here)
        usual = self.gather_function, self.args.average_tokens_across_devices
        # Each rank's loss is then a plain mean, whether or not the model heeds a count of tokens.
        self.gather_function, self.args.average_tokens_across_devices = evaluation.gather, False
        try:
            output = super().evaluation_loop(dataloader, *args, **kwargs)
        finally:
            self._evaluation = None
            self.gather_function, self.args.average_tokens_across_devices = usual
        name = f"{kwargs.get('metric_key_prefix', 'eval')}_loss"
        if evaluation.loss is not None:
            output.metrics[name] = evaluation.loss
        return output._replace(num_samples=self._rows_of(dataloader))

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self._evaluation is None:
            return super().prediction_step(model, inputs, *args, **kwargs)
        rows = find_batch_size(inputs) or 0
        tokens = self._get_num_items_in_batch([inputs], self.args.device)
        loss, *others = super().prediction_step(model, inputs, *args, **kwargs)
        weight = rows if tokens is None else float(tokens.reshape(-1)[0])
        self._evaluation.add_step(rows, loss, weight)
        return loss, *others
