from .contours.estimator import ContourEstimator as ContourEstimator
from .follower import count_faces as count_faces
from .landmark_file_tracker import LandmarkFileTracker as LandmarkFileTracker
from .landmarks import FrameLandmarks as FrameLandmarks
from .mediapipe_tracker import MediaPipeTracker as MediaPipeTracker
from .mouth_tracker import MouthTracker as MouthTracker
from .mouths import Mouths as Mouths, concatenate_mouths as concatenate_mouths
from .pictures import contact_sheet as contact_sheet
from .regions import Region as Region
from .shape_fitting.training import LabeledFace as LabeledFace, fit_shape_model as fit_shape_model
from .shape_model import ShapeModel as ShapeModel, load_shape_model as load_shape_model
from .tracker import (
    DEFAULT_TRACKER as DEFAULT_TRACKER,
    FaceTracker as FaceTracker,
    Tracker as Tracker,
    create_tracker as create_tracker,
)
