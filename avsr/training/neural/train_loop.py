"""The resumable training loop, with validation and early stopping."""

import logging
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import llvmlite.binding
import numpy as np
import torch

from avsr.base import UserError, compute_fingerprint, track_progress
from avsr.base.storage import DESCRIPTION_FILE
from avsr.models.network import NeuralModel, ValidationRecord
from avsr.models.tdnn import Tdnn
from avsr.training.neural.batches import BatchSampler, FeatureNormalizer
from avsr.training.neural.checkpoint import Checkpoint, export_state
from avsr.training.neural.config import NetworkConfig
from avsr.training.neural.criteria import Criterion
from avsr.training.neural.dataset import TrainingDataset
from avsr.training.neural.image_augmentation import sample_image_transforms
from avsr.training.neural.module import TrainableTdnn
from avsr.training.neural.validation import Validator, should_keep_checkpoint, should_stop_early

VALIDATIONS_PER_STAGE = 10  # each one writes a checkpoint
MIN_VALIDATION_INTERVAL = 3  # epochs
WARMUP_FRACTION, DECAY_FRACTION = 0.05, 0.7  # of a stage, in its trapezoidal learning rate schedule

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingStage:
    criterion: Criterion
    epoch_count: int
    peak_learning_rate: float

    def get_learning_rate(self, elapsed_epochs: float) -> float:
        progress = elapsed_epochs / self.epoch_count
        factor = min(progress / WARMUP_FRACTION, 1, (1 - progress) / DECAY_FRACTION)
        return self.peak_learning_rate * factor

    def should_validate(self, epoch: int) -> bool:
        """Return whether to validate after the 0-based `epoch`. It is True for the last epoch."""
        interval = max(self.epoch_count // VALIDATIONS_PER_STAGE, MIN_VALIDATION_INTERVAL)
        return (self.epoch_count - 1 - epoch) % interval == 0


class TrainingLoop:
    def __init__(
        self, dataset: TrainingDataset, config: NetworkConfig, stages: Sequence[TrainingStage]
    ) -> None:
        self.dataset, self.config, self.stages = dataset, config, stages
        self.context, self.validator = dataset.context, Validator(dataset.context)
        if self.context.device == "cuda" and not torch.cuda.is_available():
            raise UserError("torch finds no CUDA device: use --device cpu.")
        self.device = torch.device(self.context.device)
        rng = np.random.default_rng(config.seed)
        self.sampler = BatchSampler(
            dataset.inputs,
            [FeatureNormalizer.from_features(x) for x in next(dataset.iter_buffers(rng)).features],
            [sample_image_transforms(p, config.augment, rng) for p in dataset.pipelines],
            config.augment,
        )
        torch.set_num_threads(1)  # otherwise the result would depend on the thread count
        torch.manual_seed(config.seed)
        self.module = TrainableTdnn(dataset.inputs, stages[0].criterion.output_dim, config)
        self.module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.AdamW(
            self.module.parameters(),
            betas=(0.9, 0.98),
            weight_decay=config.weight_decay,
            foreach=True,
        )

    def fit(self) -> NeuralModel:
        """Train to the last epoch or to early stopping, and return the model selected on dev."""
        [checkpoint] = deque(self.iter_checkpoints(), maxlen=1)
        assert checkpoint.best_network is not None
        return self.stages[-1].criterion.build_model(checkpoint.best_network, checkpoint.curve)

    def iter_checkpoints(self) -> Iterator[Checkpoint]:
        """Train, and yield a checkpoint after each validation."""
        schedule = [(stage, epoch) for stage in self.stages for epoch in range(stage.epoch_count)]
        checkpoint, directory = self._resume(), self.context.checkpoint_directory
        if checkpoint.epoch_count:
            yield checkpoint
        remaining = range(checkpoint.epoch_count, len(schedule))
        for index in track_progress(remaining, "Epochs", len(remaining)):
            if should_stop_early(checkpoint.curve):
                log.info("Stopping early after epoch %d: the dev WER has increased.", index)
                break
            stage, epoch = schedule[index]
            rng = np.random.default_rng([self.config.seed, index + 1])
            loss = self._train_one_epoch(stage, epoch, rng)
            if stage.should_validate(epoch):
                checkpoint = self._validate(checkpoint, index + 1, stage.criterion, loss)
                if directory:
                    checkpoint.save(directory)
                yield checkpoint
        if directory:
            shutil.rmtree(directory)

    def export_network(self) -> Tdnn:
        """Return the current network, regardless of its dev WER."""
        return self.module.export(self.sampler.normalizers)

    def _train_one_epoch(self, stage: TrainingStage, epoch: int, rng: np.random.Generator) -> float:
        """Return the mean loss."""
        # bfloat16 halves the time of convolutions with AVX-512 BF16, and increases it without.
        use_bfloat16 = self.device.type == "cpu" and bool(
            llvmlite.binding.get_host_cpu_features().get("avx512bf16")
        )
        losses = []
        for buffer_index, buffer in enumerate(self.dataset.iter_buffers(rng)):
            batches = list(stage.criterion.iter_batches(self.sampler, buffer, rng))
            for index, batch in enumerate(batches):
                progress = (buffer_index + (index + 0.5) / len(batches)) / self.dataset.buffer_count
                self.optimizer.param_groups[0]["lr"] = stage.get_learning_rate(epoch + progress)
                with torch.autocast("cpu", enabled=use_bfloat16):
                    outputs = self.module(torch.from_numpy(batch.inputs).to(self.device), rng)
                loss = stage.criterion.compute_loss(outputs.float(), batch, buffer)
                self.optimizer.zero_grad(set_to_none=True)
                loss.backward()
                self.optimizer.step()
                losses.append(loss.item())
        if not np.isfinite(losses).all():
            raise UserError("Training diverged: lower `learning_rate`, and check the features.")
        return float(np.mean(losses))

    def _validate(
        self, previous: Checkpoint, epoch_count: int, criterion: Criterion, loss: float
    ) -> Checkpoint:
        network = self.export_network()
        error_count = self.validator.count_errors(criterion.build_model(network))
        record = ValidationRecord(
            epoch_count, criterion.name, round(loss, 4), error_count, self.validator.word_count
        )
        log.info("%s", record)
        curve = (*previous.curve, record)
        best_network = network if should_keep_checkpoint(curve) else previous.best_network
        return Checkpoint(
            previous.digest,
            epoch_count,
            curve,
            best_network,
            *export_state(self.module, self.optimizer),
        )

    def _resume(self) -> Checkpoint:
        """Restore the stored checkpoint if its digest matches, or else return an empty one."""
        context, directory = self.context, self.context.checkpoint_directory
        digest = compute_fingerprint(
            self.config,
            context.pipeline,
            context.alignment_stream,
            context.graph_compiler,
            context.conditions,
            context.dev_cuts,
            [(shard.cuts, shard.load_alignment()) for shard in context.shards],
            self.sampler.normalizers,
        )
        if directory and (directory / DESCRIPTION_FILE).exists():
            checkpoint = Checkpoint.load(directory)
            if checkpoint.digest == digest:
                log.info("Resuming after epoch %d.", checkpoint.epoch_count)
                checkpoint.restore(self.module, self.optimizer)
                return checkpoint
        return Checkpoint(digest, 0, (), None, {}, ())
