"""The configuration of a network and its training."""

from dataclasses import dataclass

from avsr.base import check_ranges


@dataclass(frozen=True)
class AugmentationConfig:
    """Data augmentation. 0 or false disables a method."""

    speed: float = 0.2  # the maximum absolute log speed factor
    crossovers: float = 1.5  # splices per second into another cut, at the same HMM state
    time_masks: float = 0.1  # SpecAugment: the fraction of output frames that is masked
    band_masks: float = 0.15  # SpecAugment: the maximum fraction of audio features that is masked
    mixup: float = 0.3  # the maximum interpolation weight of the other sequence
    noise: float = 0.2  # the standard deviation of noise added to the normalized features
    shift: float = 0.03  # the standard deviation of the ROI's translation, log scale and rotation
    flip: bool = True
    lighting: float = 0.2  # the standard deviation of the ROI's log gain and of its gradient
    offset: float = 0.12  # the maximum audio-video offset of a multi-input network, in seconds
    stream_dropout: float = 0.3  # the probability that a multi-input network has one input zeroed

    def __post_init__(self) -> None:
        check_ranges(self, **dict.fromkeys(vars(self), "[0, 1]") | {"crossovers": "[0, 10]"})


@dataclass(frozen=True)
class NetworkConfig:
    width: int = 128
    dilations: tuple[int, ...] = (1, 1, 2, 3, 4)  # one per residual block
    dropout: float = 0.1
    epochs: int = 60
    learning_rate: float = 0.005
    weight_decay: float = 0.1
    augment: AugmentationConfig = AugmentationConfig()
    seed: int = 0

    def __post_init__(self) -> None:
        check_ranges(
            self,
            width="[1, 4096]",
            dilations="[1, 64]",
            dropout="[0, 1)",
            epochs="[1, inf)",
            learning_rate="(0, 1)",
            weight_decay="[0, inf)",
            seed="[0, inf)",
        )
