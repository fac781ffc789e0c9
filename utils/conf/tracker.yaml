# `mouth` is for video that shows only the mouth, and `landmarks` for files of facial landmarks.
face
