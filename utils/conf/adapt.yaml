# If `audio` and `video` are unset, their methods are selected by the duration of the adaptation data.
passes: 3
