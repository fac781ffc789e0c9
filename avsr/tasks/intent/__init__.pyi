from .detector import IntentDetector as IntentDetector, Segment as Segment
from .head_pose import HeadPoseThresholds as HeadPoseThresholds
